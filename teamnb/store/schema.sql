-- Format 1. Times are seconds since the Unix epoch. Values are JSON.
-- Apart from entries and setups, a row's id is the id of the event that created it: ids are never reused,
-- and sorting by id sorts by time.

CREATE TABLE events (
    id    INTEGER PRIMARY KEY,
    room  INTEGER NOT NULL,          -- 0 for the hub itself
    time  REAL NOT NULL,
    kind  TEXT NOT NULL,
    actor INTEGER,                   -- a member; NULL for the controller
    cause INTEGER,                   -- an earlier event
    task  INTEGER,
    data  TEXT
);
CREATE INDEX events_by_room ON events (room);

CREATE TABLE rooms (
    id            INTEGER PRIMARY KEY,
    name          TEXT NOT NULL,
    folded        TEXT NOT NULL UNIQUE,
    state         TEXT NOT NULL,
    goal          TEXT,
    goal_state    TEXT,
    owner         INTEGER,
    host          INTEGER,                      -- the member who is this home folder's user; at first the owner
    leader        INTEGER,
    paused        TEXT,
    pause_reason  TEXT,
    budget_usd    REAL,
    budget_tokens INTEGER,
    budget_runs   INTEGER,
    unaddressed   TEXT NOT NULL DEFAULT 'all',  -- who answers a message that names nobody: all or leader
    model         TEXT,                         -- overrides the model of every member
    direct        INTEGER,                      -- the agent whose one-to-one room this is
    auto_execute  INTEGER NOT NULL DEFAULT 1,   -- publishing with an assignee makes a task
    summary       TEXT,
    parent        INTEGER,                      -- if an agent made it: the room whose budget and pauses it shares
    replay        TEXT,                         -- the digest of the recording that answers in place of its models
    forked_from   INTEGER,                      -- the room that it began as a copy of
    forked_at     INTEGER,                      -- that room's last event in the copy
    trial         TEXT,                         -- how the trial that it was made for ended
    created       REAL NOT NULL
);

CREATE INDEX rooms_by_parent ON rooms (parent) WHERE parent IS NOT NULL;

-- What a room has spent or has reserved for calls in flight. It outlives pruning and clearing.
CREATE TABLE spending (
    room   INTEGER PRIMARY KEY,
    usd    REAL NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    other_runs INTEGER NOT NULL DEFAULT 0  -- pruned, or in the rooms that share this budget
);

CREATE TRIGGER first_owner_is_host AFTER UPDATE OF owner ON rooms WHEN new.host IS NULL
BEGIN
    UPDATE rooms SET host = new.owner WHERE id = new.id;
END;

CREATE TABLE agents (
    id     INTEGER PRIMARY KEY,
    room   INTEGER NOT NULL,         -- 0 for a lasting agent, else the one room it belongs to
    name   TEXT NOT NULL,
    folded TEXT NOT NULL,
    spec   TEXT NOT NULL,
    UNIQUE (room, folded)
);

CREATE TABLE members (
    id     INTEGER PRIMARY KEY,
    room   INTEGER NOT NULL,
    agent  INTEGER,                  -- NULL for a person
    name   TEXT NOT NULL,
    folded TEXT NOT NULL,
    role   TEXT NOT NULL,
    state  TEXT NOT NULL,
    sponsor INTEGER,                 -- the person who brought this agent, if not the host
    epoch  INTEGER NOT NULL DEFAULT 0,  -- goes up when its context is erased
    UNIQUE (room, folded)
);
CREATE INDEX members_by_agent ON members (agent);

-- How far each member has got through the room's messages.
CREATE TABLE marks (
    member INTEGER PRIMARY KEY,
    seen   INTEGER NOT NULL DEFAULT 0,  -- put in its context
    guided INTEGER NOT NULL DEFAULT 0,  -- it has read the guide, and so has every tool for talking
    read   INTEGER NOT NULL DEFAULT 0,
    synced INTEGER NOT NULL DEFAULT 0   -- the last event that `sync` gave it
);

-- Everything that passes through a member's inbox. Only rows of kind 'task' are tracked work.
CREATE TABLE tasks (
    id         INTEGER PRIMARY KEY,
    room       INTEGER NOT NULL,
    member     INTEGER NOT NULL,
    kind       TEXT NOT NULL,               -- task, message, question, discussion, notice or compaction
    state      TEXT NOT NULL,
    waits_for  TEXT,
    pending    INTEGER NOT NULL DEFAULT 0,  -- prerequisites not completed
    attempts   INTEGER NOT NULL DEFAULT 0,
    resuming   INTEGER NOT NULL DEFAULT 0,  -- the next run continues the last attempt
    isolated   INTEGER NOT NULL DEFAULT 0,  -- has a context of its own
    is_row     INTEGER NOT NULL DEFAULT 0,  -- its inputs are a whole row of a table, which no model is given
    not_before REAL,                        -- when a backoff or a timed wait ends
    event      INTEGER NOT NULL,            -- its latest change of state
    parent     INTEGER,                     -- the task whose run assigned it
    origin     INTEGER NOT NULL,            -- the task or message that began the chain
    authority  INTEGER NOT NULL,            -- a person's request stands behind it
    message    INTEGER,
    bound_by   TEXT,                        -- the holder that has its check's code
    definition TEXT,                        -- the assignee's definition
    key        TEXT,
    reassigned INTEGER NOT NULL DEFAULT 0,
    review     INTEGER NOT NULL DEFAULT 0,  -- a person approves its plans first
    identity   BLOB,
    slot       INTEGER,                     -- its place among identical tasks
    replaced   INTEGER NOT NULL DEFAULT 0,
    heard      INTEGER NOT NULL DEFAULT 0,  -- the last event of this task that its parent was told of
    rejections INTEGER NOT NULL DEFAULT 0,
    assigner   INTEGER,
    replays    INTEGER,                     -- in a replay: the recording's task whose answers it gets
    created    REAL NOT NULL,
    finished   REAL,
    after      TEXT,
    watching   TEXT,                        -- set while it waits on tasks it assigned: their ids, or null for all
    reason     TEXT,                        -- why it did not complete
    note       TEXT,                        -- told to the member when its next run starts
    output     TEXT,
    text       TEXT,
    inputs     TEXT,
    result     TEXT
);
CREATE INDEX tasks_by_state ON tasks (room, state, member, isolated);
CREATE INDEX tasks_by_identity ON tasks (identity, slot) WHERE identity IS NOT NULL;
CREATE INDEX tasks_by_key ON tasks (room, key) WHERE key IS NOT NULL;
CREATE INDEX tasks_by_parent ON tasks (parent, state) WHERE parent IS NOT NULL;
CREATE INDEX tasks_by_message ON tasks (message) WHERE message IS NOT NULL;
CREATE INDEX tasks_by_deadline ON tasks (not_before) WHERE not_before IS NOT NULL;

-- Only prerequisites that had not completed when the task was assigned.
CREATE TABLE dependencies (
    prerequisite INTEGER NOT NULL,
    task         INTEGER NOT NULL,
    PRIMARY KEY (prerequisite, task)
) WITHOUT ROWID;

-- What agents have set off from one request by a person.
CREATE TABLE chains (
    origin    INTEGER PRIMARY KEY,
    room      INTEGER NOT NULL,
    relays    INTEGER NOT NULL DEFAULT 0,
    delegated INTEGER NOT NULL DEFAULT 0
);

-- When one agent last woke another, and with what.
CREATE TABLE relays (
    sender    INTEGER NOT NULL,
    recipient INTEGER NOT NULL,
    time      REAL NOT NULL,
    origin    INTEGER NOT NULL,
    message   INTEGER NOT NULL,
    PRIMARY KEY (sender, recipient)
) WITHOUT ROWID;

-- Other rooms in which a room's requests have set off work.
CREATE TABLE links (
    room  INTEGER NOT NULL,
    other INTEGER NOT NULL,
    PRIMARY KEY (room, other)
) WITHOUT ROWID;

-- A process that runs work. Its heartbeat renews the lease of all its runs.
CREATE TABLE holders (
    id      TEXT PRIMARY KEY,
    machine TEXT NOT NULL,
    expires REAL NOT NULL,
    lease   REAL NOT NULL            -- the seconds that its last heartbeat asked for
);
CREATE TABLE holds (
    member INTEGER NOT NULL,
    holder TEXT NOT NULL,
    PRIMARY KEY (member, holder)
) WITHOUT ROWID;

CREATE TABLE runs (
    id          INTEGER PRIMARY KEY,
    room        INTEGER NOT NULL,
    member      INTEGER NOT NULL,
    task        INTEGER NOT NULL,
    lane        INTEGER NOT NULL,    -- 0 for the member's continuing context, else the isolated task
    attempt     INTEGER NOT NULL,
    state       TEXT NOT NULL,
    stop_reason TEXT,
    holder      TEXT,
    started     REAL NOT NULL,
    finished    REAL,
    waits_on    TEXT                 -- set while a function member waits inside its run: the tasks it is blocked on
);
CREATE UNIQUE INDEX one_live_run ON runs (member, lane) WHERE state = 'running';
CREATE INDEX runs_by_task ON runs (room, task);

-- Contexts, append-only: what a model was sent and what it answered.
CREATE TABLE entries (
    id     INTEGER PRIMARY KEY,
    room   INTEGER NOT NULL,
    member INTEGER NOT NULL,
    lane   INTEGER NOT NULL,
    task   INTEGER,
    run    INTEGER,
    event  INTEGER NOT NULL,         -- the latest event when it was added
    role   TEXT NOT NULL,            -- user, assistant, tool or summary
    text   TEXT NOT NULL,
    data   TEXT
);
CREATE INDEX entries_by_context ON entries (member, lane);
CREATE INDEX entries_by_task ON entries (task, member);
CREATE INDEX summaries ON entries (member, lane) WHERE role = 'summary';

-- The instructions and tools of model calls, stored once for all the calls that share them.
CREATE TABLE setups (
    room   INTEGER NOT NULL,
    digest TEXT NOT NULL,
    data   TEXT NOT NULL,
    answer TEXT,                     -- of a call for a summary, so that a resumed compaction does not pay again
    UNIQUE (room, digest)
);

CREATE TABLE calls (
    id              INTEGER PRIMARY KEY,
    room            INTEGER NOT NULL,
    run             INTEGER NOT NULL,
    member          INTEGER NOT NULL,
    model           TEXT NOT NULL,
    purpose         TEXT NOT NULL,
    state           TEXT NOT NULL,   -- running, completed, failed, rate_limited, or lost if it may have been billed
    setup           TEXT NOT NULL,
    last_entry      INTEGER NOT NULL,
    entry           INTEGER,         -- its answer
    reserved_tokens INTEGER NOT NULL,
    reserved_usd    REAL NOT NULL,
    input_tokens    INTEGER,
    cached_tokens   INTEGER,
    output_tokens   INTEGER,
    cost            REAL,
    live_cost       REAL,            -- the same, but where a replay or a fork has a cost of 0, that of the original call
    replayed        INTEGER NOT NULL DEFAULT 0,
    started         REAL NOT NULL,
    finished        REAL
);
CREATE INDEX calls_by_run ON calls (room, run);
CREATE INDEX live_calls ON calls (room) WHERE state = 'running';

CREATE TABLE tool_calls (
    id          INTEGER PRIMARY KEY,
    room        INTEGER NOT NULL,
    task        INTEGER NOT NULL,
    run         INTEGER NOT NULL,
    member      INTEGER NOT NULL,
    entry       INTEGER NOT NULL,    -- the answer that asked for it
    provider_id TEXT NOT NULL,       -- never a key: providers reuse them
    tool        TEXT NOT NULL,
    state       TEXT NOT NULL,
    told        INTEGER NOT NULL DEFAULT 0,  -- its result is in the context
    started     REAL,
    finished    REAL,
    arguments   TEXT NOT NULL,
    shown       TEXT,                -- what the model sees of the result
    result      TEXT
);
CREATE INDEX tool_calls_by_task ON tool_calls (room, task);

CREATE TABLE failures (
    id        INTEGER PRIMARY KEY,
    room      INTEGER NOT NULL,
    time      REAL NOT NULL,
    member    INTEGER NOT NULL,
    task      INTEGER NOT NULL,
    run       INTEGER NOT NULL,
    kind      TEXT NOT NULL,
    retried   INTEGER NOT NULL,
    message   TEXT NOT NULL,
    traceback TEXT
);
CREATE INDEX failures_by_task ON failures (room, task);

CREATE TABLE requests (
    id        INTEGER PRIMARY KEY,
    room      INTEGER NOT NULL,
    kind      TEXT NOT NULL,
    state     TEXT NOT NULL,         -- open, approved, denied, answered or withdrawn
    asker     INTEGER,
    addressee INTEGER,               -- NULL for whoever runs the room
    task      INTEGER,
    tool_call INTEGER,
    message   INTEGER,
    tool      TEXT,
    arguments TEXT,
    text      TEXT NOT NULL,
    answer    TEXT,
    created   REAL NOT NULL,
    expires   REAL,
    finished  REAL
);
CREATE INDEX requests_by_state ON requests (room, state, task);
CREATE INDEX requests_by_deadline ON requests (expires) WHERE state = 'open' AND expires IS NOT NULL;

CREATE TABLE messages (
    id          INTEGER PRIMARY KEY,
    room        INTEGER NOT NULL,
    time        REAL NOT NULL,
    sender      INTEGER NOT NULL,    -- a member, of this room or of another
    kind        TEXT NOT NULL,       -- message, reply, question or discussion
    recipients  TEXT,                -- the members it was for
    reply_to    INTEGER,
    run         INTEGER,
    key         TEXT,
    attachments TEXT,
    copy_of     INTEGER,             -- the same message in its sender's room
    text        TEXT NOT NULL
);
CREATE INDEX message_copies ON messages (copy_of) WHERE copy_of IS NOT NULL;
CREATE INDEX messages_by_room ON messages (room);
CREATE UNIQUE INDEX messages_by_key ON messages (room, sender, key) WHERE key IS NOT NULL;

-- Roles beyond the built-in ones.
CREATE TABLE roles (
    id          INTEGER PRIMARY KEY,
    room        INTEGER NOT NULL,
    name        TEXT NOT NULL,
    description TEXT NOT NULL,
    state       TEXT NOT NULL,       -- proposed, approved or denied
    UNIQUE (room, name)
);

-- A token is reusable, and is for kernels that share the home folder. A letter is used once.
CREATE TABLE invitations (
    id      INTEGER PRIMARY KEY,
    room    INTEGER NOT NULL,
    kind    TEXT NOT NULL,
    digest  TEXT NOT NULL UNIQUE,    -- of its secret, which is not stored
    role    TEXT NOT NULL,
    name    TEXT,
    member  INTEGER,                 -- who used a letter, or whom it signs in
    created REAL NOT NULL,
    expires REAL,
    used_by TEXT,                    -- the digest of the key that used a letter
    revoked INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX invitations_by_room ON invitations (room);
CREATE INDEX invitations_by_key ON invitations (used_by) WHERE used_by IS NOT NULL;

-- Where this hub was last served: what goes into letters.
CREATE TABLE server (
    one       INTEGER PRIMARY KEY CHECK (one = 1),
    host      TEXT NOT NULL,
    port      INTEGER NOT NULL,
    authority TEXT
);

-- The answers to remote writes that their sender may not have had, so that sending one again repeats nothing.
CREATE TABLE receipts (
    client TEXT NOT NULL,
    call   INTEGER NOT NULL,
    time   REAL NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (client, call)
) WITHOUT ROWID;
