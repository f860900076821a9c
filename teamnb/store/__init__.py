"""SQLite: the schema, transactions and the ledger."""
