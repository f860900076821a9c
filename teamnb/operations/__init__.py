"""Every rule, once: each operation is a synchronous function over a transaction."""
