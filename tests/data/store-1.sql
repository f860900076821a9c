PRAGMA application_id = 1416449634;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE agents (
    id     INTEGER PRIMARY KEY,
    room   INTEGER NOT NULL,         -- 0 for a lasting agent, else the one room it belongs to
    name   TEXT NOT NULL,
    folded TEXT NOT NULL,
    spec   TEXT NOT NULL,
    UNIQUE (room, folded)
);
INSERT INTO "agents" VALUES(1,0,'archivist','archivist','{"instructions":"","description":"","model":null,"code":"cb25c10cf52db2342ac3","tools":[],"denied_tools":[],"permission":"workspace","workspace":null,"reasoning":null,"temperature":null,"max_tokens":null,"context_window":null,"borrows_from":null}');
INSERT INTO "agents" VALUES(19,13,'worker','worker','{"instructions":"","description":"","model":null,"code":"a1ff66824a5419d4cb0b","tools":[],"denied_tools":[],"permission":"workspace","workspace":null,"reasoning":null,"temperature":null,"max_tokens":null,"context_window":null,"borrows_from":null}');
INSERT INTO "agents" VALUES(21,13,'broken','broken','{"instructions":"","description":"","model":null,"code":"02af9aafdf9eee4e43a8","tools":[],"denied_tools":[],"permission":"workspace","workspace":null,"reasoning":null,"temperature":null,"max_tokens":null,"context_window":null,"borrows_from":null}');
INSERT INTO "agents" VALUES(23,13,'forecaster','forecaster','{"instructions":"Look it up.","description":"","model":{"name":"function:scripted","base_url":null,"held_as":"13/forecaster","priced":false,"price_in":null,"price_out":null,"address":null,"keyed":false},"code":"f97e24a81590333937c0","tools":["lookup"],"denied_tools":[],"permission":"workspace","workspace":null,"reasoning":null,"temperature":null,"max_tokens":null,"context_window":null,"borrows_from":null}');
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
INSERT INTO "calls" VALUES(32,13,31,24,'function:scripted','reply','completed','38d3fb6a3e7cfbd5',1,2,4979,0.0,50,0,3,NULL,NULL,0,1.79891673428512096407e+09,1.79891673430627727506e+09);
INSERT INTO "calls" VALUES(41,13,40,24,'function:scripted','summary','completed','d2c48bdf296a8f34',2,NULL,4452,0.0,50,0,3,NULL,NULL,0,1.79891673430832052232e+09,1.79891673430892348284e+09);
INSERT INTO "calls" VALUES(47,13,46,24,'function:scripted','task','completed','1c4261d976f7b095',4,5,4847,0.0,50,0,4,NULL,NULL,0,1798916734.31284,1.7989167343135170937e+09);
CREATE TABLE chains (
    origin    INTEGER PRIMARY KEY,
    room      INTEGER NOT NULL,
    relays    INTEGER NOT NULL DEFAULT 0,
    delegated INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE dependencies (
    prerequisite INTEGER NOT NULL,
    task         INTEGER NOT NULL,
    PRIMARY KEY (prerequisite, task)
) WITHOUT ROWID;
INSERT INTO "dependencies" VALUES(45,55);
INSERT INTO "dependencies" VALUES(53,55);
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
INSERT INTO "entries" VALUES(1,13,24,0,28,31,31,'user','Message from owner (a person):
Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. ','{"opening":true,"digest":"Room Lab: active\nGoal: Dress for the day\nMembers: owner (a person); worker (contributor, working); broken (contributor, working); forecaster (contributor, you)\nLast events: delivery queued, run started, run started"}');
INSERT INTO "entries" VALUES(2,13,24,0,28,31,36,'assistant','Good morning.','{"tokens":53}');
INSERT INTO "entries" VALUES(3,13,24,0,39,40,42,'summary','A greeting.','{"keeps":2}');
INSERT INTO "entries" VALUES(4,13,24,0,45,46,46,'user','Forecast','{"opening":true,"digest":"Room Lab: active\nGoal: Dress for the day\nMembers: owner (a person); worker (contributor, idle); broken (contributor, idle); forecaster (contributor, you)\nLast events: context compacted, delivery completed, task assigned"}');
INSERT INTO "entries" VALUES(5,13,24,0,45,46,48,'assistant','','{"tokens":54,"response":{"parts":[{"tool_name":"lookup","args":"{\"city\": \"Oslo\"}","tool_call_id":"call_3_0","part_kind":"tool-call"}],"model_name":"scripted"}}');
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
INSERT INTO "events" VALUES(1,0,1.79891673389778280253e+09,'agent_created',NULL,NULL,NULL,'{"name":"archivist"}');
INSERT INTO "events" VALUES(2,2,1.79891673389802145962e+09,'room_created',NULL,NULL,NULL,'{"name":"Chat with archivist"}');
INSERT INTO "events" VALUES(3,2,1.79891673389802145962e+09,'member_added',NULL,NULL,NULL,'{"name":"owner","role":"owner"}');
INSERT INTO "events" VALUES(4,2,1.79891673389802145962e+09,'member_added',NULL,NULL,NULL,'{"name":"archivist","role":"contributor"}');
INSERT INTO "events" VALUES(5,2,1.7989167338985359669e+09,'message',3,NULL,NULL,NULL);
INSERT INTO "events" VALUES(6,2,1.7989167338985359669e+09,'delivery_queued',3,5,6,NULL);
INSERT INTO "events" VALUES(7,2,1.79891673390494441983e+09,'run_started',4,6,6,NULL);
INSERT INTO "events" VALUES(8,2,1.79891673390575122836e+09,'message',4,7,NULL,NULL);
INSERT INTO "events" VALUES(9,2,1.79891673390575122836e+09,'delivery_completed',4,7,6,NULL);
INSERT INTO "events" VALUES(10,10,1.79891673390633130072e+09,'room_created',NULL,NULL,NULL,'{"name":"Closed"}');
INSERT INTO "events" VALUES(11,10,1.79891673390633130072e+09,'member_added',NULL,NULL,NULL,'{"name":"owner","role":"owner"}');
INSERT INTO "events" VALUES(12,10,1.79891673390656542776e+09,'room_closed',11,NULL,NULL,'{"text":"Nothing came of it."}');
INSERT INTO "events" VALUES(13,13,1.79891673390673375136e+09,'room_created',NULL,NULL,NULL,'{"name":"Lab"}');
INSERT INTO "events" VALUES(14,13,1.79891673390673375136e+09,'member_added',NULL,NULL,NULL,'{"name":"owner","role":"owner"}');
INSERT INTO "events" VALUES(15,13,1.79891673390673375136e+09,'goal_set',14,NULL,NULL,'{"text":"Dress for the day"}');
INSERT INTO "events" VALUES(16,13,1.79891673390673375136e+09,'goal_shared',14,NULL,NULL,NULL);
INSERT INTO "events" VALUES(17,13,1.79891673390673375136e+09,'budget_set',14,NULL,NULL,'{"usd":null,"tokens":1000000,"runs":null}');
INSERT INTO "events" VALUES(18,13,1.79891673390705704688e+09,'invitation_created',14,NULL,NULL,'{"kind":"letter","role":"contributor"}');
INSERT INTO "events" VALUES(19,0,1.79891673390766882898e+09,'agent_created',14,NULL,NULL,'{"name":"worker"}');
INSERT INTO "events" VALUES(20,13,1.79891673390766882898e+09,'member_added',14,NULL,NULL,'{"name":"worker","role":"contributor"}');
INSERT INTO "events" VALUES(21,0,1.79891673390824437142e+09,'agent_created',14,NULL,NULL,'{"name":"broken"}');
INSERT INTO "events" VALUES(22,13,1.79891673390824437142e+09,'member_added',14,NULL,NULL,'{"name":"broken","role":"contributor"}');
INSERT INTO "events" VALUES(23,0,1.7989167342075867653e+09,'agent_created',14,NULL,NULL,'{"name":"forecaster"}');
INSERT INTO "events" VALUES(24,13,1.7989167342075867653e+09,'member_added',14,NULL,NULL,'{"name":"forecaster","role":"contributor"}');
INSERT INTO "events" VALUES(25,13,1.79891673422659277917e+09,'task_assigned',14,NULL,25,'{"to":20}');
INSERT INTO "events" VALUES(26,13,1.79891673422773385043e+09,'task_assigned',14,NULL,26,'{"to":22}');
INSERT INTO "events" VALUES(27,13,1.79891673422790884968e+09,'message',14,NULL,NULL,NULL);
INSERT INTO "events" VALUES(28,13,1.79891673422790884968e+09,'delivery_queued',14,27,28,NULL);
INSERT INTO "events" VALUES(29,13,1.79891673422826600071e+09,'run_started',20,25,25,NULL);
INSERT INTO "events" VALUES(30,13,1.79891673422826600071e+09,'run_started',22,26,26,NULL);
INSERT INTO "events" VALUES(31,13,1.79891673422826600071e+09,'run_started',24,28,28,NULL);
INSERT INTO "events" VALUES(32,13,1.79891673428512096407e+09,'call_started',24,31,28,'{"purpose":"reply","max_tokens":4096}');
INSERT INTO "events" VALUES(33,13,1.79891673430573630337e+09,'failure',22,30,26,'{"kind":"error","message":"ValueError: No data."}');
INSERT INTO "events" VALUES(34,13,1.79891673430573630337e+09,'task_failed',22,30,26,'{"stop_reason":"error","reason":"ValueError: No data."}');
INSERT INTO "events" VALUES(35,13,1.79891673430573630337e+09,'task_completed',20,29,25,NULL);
INSERT INTO "events" VALUES(36,13,1.79891673430627727506e+09,'call_finished',24,32,28,NULL);
INSERT INTO "events" VALUES(37,13,1.79891673430665564531e+09,'message',24,31,NULL,NULL);
INSERT INTO "events" VALUES(38,13,1.79891673430665564531e+09,'delivery_completed',24,31,28,NULL);
INSERT INTO "events" VALUES(39,13,1.79891673430711698531e+09,'delivery_queued',14,NULL,39,NULL);
INSERT INTO "events" VALUES(40,13,1.79891673430777859687e+09,'run_started',24,39,39,NULL);
INSERT INTO "events" VALUES(41,13,1.79891673430832052232e+09,'call_started',24,40,39,'{"purpose":"summary","max_tokens":4096}');
INSERT INTO "events" VALUES(42,13,1.79891673430892348284e+09,'call_finished',24,41,39,NULL);
INSERT INTO "events" VALUES(43,13,1.79891673430908870701e+09,'context_compacted',24,40,39,'{"entry":3}');
INSERT INTO "events" VALUES(44,13,1.79891673430937051774e+09,'delivery_completed',24,40,39,NULL);
INSERT INTO "events" VALUES(45,13,1.79891673431103873252e+09,'task_assigned',14,NULL,45,'{"to":24}');
INSERT INTO "events" VALUES(46,13,1.79891673431145620353e+09,'run_started',24,45,45,NULL);
INSERT INTO "events" VALUES(47,13,1798916734.31284,'call_started',24,46,45,'{"purpose":"task","max_tokens":4096}');
INSERT INTO "events" VALUES(48,13,1.7989167343135170937e+09,'call_finished',24,47,45,NULL);
INSERT INTO "events" VALUES(49,13,1.7989167343135170937e+09,'tool_requested',24,48,45,'{"tool":"lookup"}');
INSERT INTO "events" VALUES(50,13,1.79891673431607699391e+09,'request_opened',24,46,45,'{"kind":"approval","tool":"lookup"}');
INSERT INTO "events" VALUES(51,13,1.79891673431635618204e+09,'task_waiting',24,46,45,'{"stop_reason":"request"}');
INSERT INTO "events" VALUES(52,13,1.79891673432531166076e+09,'member_updated',14,NULL,NULL,'{"member":20,"name":"worker"}');
INSERT INTO "events" VALUES(53,13,1.79891673432622385027e+09,'task_assigned',14,NULL,53,'{"to":20}');
INSERT INTO "events" VALUES(54,13,1.79891673432644820214e+09,'task_assigned',14,NULL,54,'{"to":20}');
INSERT INTO "events" VALUES(55,13,1.79891673432659435268e+09,'task_assigned',14,NULL,55,'{"to":20}');
INSERT INTO "events" VALUES(56,13,1.79891673432674384118e+09,'message',14,NULL,NULL,NULL);
INSERT INTO "events" VALUES(57,13,1.79891673432674384118e+09,'delivery_queued',14,56,57,NULL);
INSERT INTO "events" VALUES(58,13,1.79891673432674384118e+09,'request_opened',14,NULL,NULL,'{"kind":"question","tool":null}');
INSERT INTO "events" VALUES(59,13,1.79891673433040452005e+09,'run_started',20,53,53,NULL);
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
INSERT INTO "failures" VALUES(33,13,1.79891673430573630337e+09,22,26,30,'error',0,'ValueError: No data.',NULL);
CREATE TABLE holders (
    id      TEXT PRIMARY KEY,
    machine TEXT NOT NULL,
    expires REAL NOT NULL,
    lease   REAL NOT NULL            -- the seconds that its last heartbeat asked for
);
INSERT INTO "holders" VALUES('c3e0b1189da8','another machine',1.79891679432609272e+09,0.1);
CREATE TABLE holds (
    member INTEGER NOT NULL,
    holder TEXT NOT NULL,
    PRIMARY KEY (member, holder)
) WITHOUT ROWID;
INSERT INTO "holds" VALUES(4,'c3e0b1189da8');
INSERT INTO "holds" VALUES(20,'c3e0b1189da8');
INSERT INTO "holds" VALUES(22,'c3e0b1189da8');
INSERT INTO "holds" VALUES(24,'c3e0b1189da8');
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
INSERT INTO "invitations" VALUES(18,13,'letter','9b7f6274ee9285c4e95a2c785014e0930efe8ee6052430531ff293ae9765551c','contributor',NULL,NULL,1.79891673390705704688e+09,1.79952153390705704696e+09,NULL,0);
CREATE TABLE links (
    room  INTEGER NOT NULL,
    other INTEGER NOT NULL,
    PRIMARY KEY (room, other)
) WITHOUT ROWID;
CREATE TABLE marks (
    member INTEGER PRIMARY KEY,
    seen   INTEGER NOT NULL DEFAULT 0,  -- put in its context
    guided INTEGER NOT NULL DEFAULT 0,  -- it has read the guide, and so has every tool for talking
    read   INTEGER NOT NULL DEFAULT 0,
    synced INTEGER NOT NULL DEFAULT 0   -- the last event that `sync` gave it
);
INSERT INTO "marks" VALUES(3,0,0,0,0);
INSERT INTO "marks" VALUES(4,0,0,0,0);
INSERT INTO "marks" VALUES(11,0,0,0,0);
INSERT INTO "marks" VALUES(14,0,0,0,0);
INSERT INTO "marks" VALUES(20,0,0,0,0);
INSERT INTO "marks" VALUES(22,0,0,0,0);
INSERT INTO "marks" VALUES(24,37,0,37,0);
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
INSERT INTO "members" VALUES(3,2,NULL,'owner','owner','owner','active',NULL,0);
INSERT INTO "members" VALUES(4,2,1,'archivist','archivist','contributor','active',NULL,0);
INSERT INTO "members" VALUES(11,10,NULL,'owner','owner','owner','active',NULL,0);
INSERT INTO "members" VALUES(14,13,NULL,'owner','owner','owner','active',NULL,0);
INSERT INTO "members" VALUES(20,13,19,'worker','worker','contributor','active',NULL,0);
INSERT INTO "members" VALUES(22,13,21,'broken','broken','contributor','active',NULL,0);
INSERT INTO "members" VALUES(24,13,23,'forecaster','forecaster','contributor','active',NULL,0);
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
INSERT INTO "messages" VALUES(5,2,1.7989167338985359669e+09,3,'message','[4]',NULL,NULL,NULL,NULL,NULL,'File this.');
INSERT INTO "messages" VALUES(8,2,1.79891673390575122836e+09,4,'reply','[3]',5,7,NULL,NULL,NULL,'Filed.');
INSERT INTO "messages" VALUES(27,13,1.79891673422790884968e+09,14,'message','[24]',NULL,NULL,NULL,NULL,NULL,'Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. ');
INSERT INTO "messages" VALUES(37,13,1.79891673430665564531e+09,24,'reply','[14]',27,31,NULL,NULL,NULL,'Good morning.');
INSERT INTO "messages" VALUES(56,13,1.79891673432674384118e+09,14,'question','[20]',NULL,NULL,NULL,NULL,NULL,'Unanswered');
CREATE TABLE receipts (
    client TEXT NOT NULL,
    call   INTEGER NOT NULL,
    time   REAL NOT NULL,
    answer TEXT NOT NULL,
    PRIMARY KEY (client, call)
) WITHOUT ROWID;
CREATE TABLE relays (
    sender    INTEGER NOT NULL,
    recipient INTEGER NOT NULL,
    time      REAL NOT NULL,
    origin    INTEGER NOT NULL,
    message   INTEGER NOT NULL,
    PRIMARY KEY (sender, recipient)
) WITHOUT ROWID;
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
INSERT INTO "requests" VALUES(50,13,'approval','open',24,NULL,45,49,NULL,'lookup','{"city": "Oslo"}','forecaster''s call to lookup needs approval.
  city: Oslo',NULL,1.79891673431607699391e+09,NULL,NULL);
INSERT INTO "requests" VALUES(58,13,'question','open',14,20,NULL,NULL,56,NULL,NULL,'Unanswered',NULL,1.79891673432674384118e+09,NULL,NULL);
CREATE TABLE roles (
    id          INTEGER PRIMARY KEY,
    room        INTEGER NOT NULL,
    name        TEXT NOT NULL,
    description TEXT NOT NULL,
    state       TEXT NOT NULL,       -- proposed, approved or denied
    UNIQUE (room, name)
);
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
INSERT INTO "rooms" VALUES(2,'Chat with archivist','chatwitharchivist','active',NULL,NULL,3,3,NULL,NULL,NULL,NULL,NULL,NULL,'all',NULL,1,1,NULL,NULL,NULL,NULL,NULL,NULL,1.79891673389802145962e+09);
INSERT INTO "rooms" VALUES(10,'Closed','closed','completed',NULL,NULL,11,11,NULL,NULL,NULL,NULL,NULL,NULL,'all',NULL,NULL,1,'Nothing came of it.',NULL,NULL,NULL,NULL,NULL,1.79891673390633130072e+09);
INSERT INTO "rooms" VALUES(13,'Lab','lab','active','Dress for the day','shared',14,14,NULL,NULL,NULL,NULL,1000000,NULL,'all',NULL,NULL,1,NULL,NULL,NULL,NULL,NULL,NULL,1.79891673390673375136e+09);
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
INSERT INTO "runs" VALUES(7,2,4,6,0,1,'completed','completed',NULL,1.79891673390494441983e+09,1.79891673390575122836e+09,NULL);
INSERT INTO "runs" VALUES(29,13,20,25,0,1,'completed','completed',NULL,1.79891673422826600071e+09,1.79891673430573630337e+09,NULL);
INSERT INTO "runs" VALUES(30,13,22,26,0,1,'failed','error',NULL,1.79891673422826600071e+09,1.79891673430573630337e+09,NULL);
INSERT INTO "runs" VALUES(31,13,24,28,0,1,'completed','completed',NULL,1.79891673422826600071e+09,1.79891673430665564531e+09,NULL);
INSERT INTO "runs" VALUES(40,13,24,39,0,1,'completed','completed',NULL,1.79891673430777859687e+09,1.79891673430937051774e+09,NULL);
INSERT INTO "runs" VALUES(46,13,24,45,0,1,'suspended','request',NULL,1.79891673431145620353e+09,1.79891673431635618204e+09,NULL);
INSERT INTO "runs" VALUES(59,13,20,53,0,1,'running',NULL,'c3e0b1189da8',1.79891673433040452005e+09,NULL,NULL);
CREATE TABLE server (
    one       INTEGER PRIMARY KEY CHECK (one = 1),
    host      TEXT NOT NULL,
    port      INTEGER NOT NULL,
    authority TEXT
);
CREATE TABLE setups (
    room   INTEGER NOT NULL,
    digest TEXT NOT NULL,
    data   TEXT NOT NULL,
    answer TEXT,                     -- of a call for a summary, so that a resumed compaction does not pay again
    UNIQUE (room, digest)
);
INSERT INTO "setups" VALUES(13,'38d3fb6a3e7cfbd5','{"instructions":"You are forecaster, in a team. Read the digest, work, and end a task with task_report. Answer a message in prose.\n\nLook it up.","tools":[{"name":"lookup","description":null,"parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"read_file","description":"Read a workspace file, or list a folder.","parameters":{"properties":{"path":{"type":"string"},"start":{"type":"integer"}},"type":"object"}},{"name":"write_file","description":"Write a workspace file.","parameters":{"properties":{"path":{"type":"string"},"text":{"type":"string"}},"required":["path","text"],"type":"object"}},{"name":"run_python","description":"Run Python in your own kernel.","parameters":{"properties":{"code":{"type":"string"}},"required":["code"],"type":"object"}},{"name":"message_send","description":"Post, or wake `to`, who replies later.","parameters":{"properties":{"text":{"type":"string"},"to":{"type":"string"}},"required":["text"],"type":"object"}},{"name":"history_read","description":"Read the room''s messages, or those before an id.","parameters":{"properties":{"before":{"type":"integer"}},"type":"object"}},{"name":"room_list","description":"List other rooms and agents.","parameters":{"properties":{},"type":"object"}},{"name":"guide_read","description":"Get the guide and all team tools.","parameters":{"properties":{},"type":"object"}},{"name":"question_ask","description":"Ask a member, or else the person, and wait for the answer.","parameters":{"properties":{"text":{"type":"string"},"to":{"type":"string"}},"required":["text"],"type":"object"}}],"settings":{"max_retries":0},"traits":{"window":null,"small":false,"settings":{"max_retries":0}}}',NULL);
INSERT INTO "setups" VALUES(13,'d2c48bdf296a8f34','{"instructions":"You are shortening the record of your own work so that you can go on with it. Write a summary that keeps every fact, name, number, decision, result and open point, and who said it. Answer with the summary alone.","tools":[],"settings":{"max_retries":0},"message":"The record:\nMessage from owner (a person):\nGood morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. Good morning. \n\nWrite the summary now.","traits":{"window":null,"small":false,"settings":{"max_retries":0}}}','A greeting.');
INSERT INTO "setups" VALUES(13,'1c4261d976f7b095','{"instructions":"You are forecaster, in a team. Read the digest, work, and end a task with task_report. Answer a message in prose.\n\nLook it up.","tools":[{"name":"lookup","description":null,"parameters":{"additionalProperties":false,"properties":{"city":{"type":"string"}},"required":["city"],"type":"object"}},{"name":"read_file","description":"Read a workspace file, or list a folder.","parameters":{"properties":{"path":{"type":"string"},"start":{"type":"integer"}},"type":"object"}},{"name":"write_file","description":"Write a workspace file.","parameters":{"properties":{"path":{"type":"string"},"text":{"type":"string"}},"required":["path","text"],"type":"object"}},{"name":"run_python","description":"Run Python in your own kernel.","parameters":{"properties":{"code":{"type":"string"}},"required":["code"],"type":"object"}},{"name":"message_send","description":"Post, or wake `to`, who replies later.","parameters":{"properties":{"text":{"type":"string"},"to":{"type":"string"}},"required":["text"],"type":"object"}},{"name":"history_read","description":"Read the room''s messages, or those before an id.","parameters":{"properties":{"before":{"type":"integer"}},"type":"object"}},{"name":"room_list","description":"List other rooms and agents.","parameters":{"properties":{},"type":"object"}},{"name":"guide_read","description":"Get the guide and all team tools.","parameters":{"properties":{},"type":"object"}},{"name":"question_ask","description":"Ask a member, or else the person, and wait for the answer.","parameters":{"properties":{"text":{"type":"string"},"to":{"type":"string"}},"required":["text"],"type":"object"}},{"name":"task_report","description":"Report on your task.","parameters":{"properties":{"outcome":{"enum":["completed","needs_help","temporary_failure","progress"],"type":"string"},"result":{}},"required":["outcome"],"type":"object"}}],"settings":{"max_retries":0},"traits":{"window":null,"small":false,"settings":{"max_retries":0}}}',NULL);
CREATE TABLE spending (
    room   INTEGER PRIMARY KEY,
    usd    REAL NOT NULL DEFAULT 0,
    tokens INTEGER NOT NULL DEFAULT 0,
    other_runs INTEGER NOT NULL DEFAULT 0  -- pruned, or in the rooms that share this budget
);
INSERT INTO "spending" VALUES(2,0.0,0,0);
INSERT INTO "spending" VALUES(10,0.0,0,0);
INSERT INTO "spending" VALUES(13,0.0,160,0);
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
INSERT INTO "tasks" VALUES(6,2,4,'message','completed',NULL,0,1,0,0,0,NULL,9,NULL,5,1,5,NULL,NULL,NULL,0,0,NULL,NULL,0,0,0,3,NULL,1.7989167338985359669e+09,1.79891673390575122836e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tasks" VALUES(25,13,20,'task','completed',NULL,0,1,0,0,0,NULL,35,NULL,25,1,NULL,NULL,'ff351de549d313366e4e57f8cc96b531','values',0,0,X'32302C4E6F6E65BCD1D738A77B324FF603CE574B691F8C',25,0,0,0,14,NULL,1.79891673422659277917e+09,1.79891673430573630337e+09,NULL,NULL,NULL,NULL,NULL,'Keep the values','[{"$kind":"frame","rows":2,"index":{"names":[null]},"labels":{"dtype":"str","labels":["city","rain"]},"columns":[{"dtype":"str","storage":"pyarrow","at":0},{"dtype":"float64","at":1}],"value":"UEFSMRUEFSYVOEwVBBUAEgAAKLUv/SATmQAABAAAAE9zbG8HAAAAVMWNa3nFjRUGFQoVClwVBBUAFQQVEBUEFQASHAAAAAQBAQMCFQQVIBUyTBUEFQASAAAotS/9IBCBAAAAAAAAAAD4PwAAAAAAAPh/FQYVChUKXBUEFQAVBBUQFQQVABIcAAAABAEBAwIVBBk8NQAYBnNjaGVtYRUEABUMJQIYATAlAEwcAAAAFQolAhgBMQAWBBkcGSwmABwVDBk1AAYQGRgBMBUMFgQWfBaOASZcJggpLBUEFQAVAgAVABUQFQIAPBYWGQYZJgAEAAAAJgAcFQoZNQAGEBkYATEVDBYEFnYWiAEm5AEmlgEpLBUEFQAVAgAVABUQFQIAPCkGGSYABAAAABbyARYEJggWlgIAGRwYDEFSUk9XOnNjaGVtYRjgAS8vLy8vNkFBQUFBUUFBQUFBQUFLQUF3QUJnQUZBQWdBQ2dBQUFBQUJCQUFNQUFBQUNBQUlBQUFBQkFBSUFBQUFCQUFBQUFJQUFBQkVBQUFBQkFBQUFOVC8vLzhBQUFFREVBQUFBQmdBQUFBRUFBQUFBQUFBQUFFQUFBQXhBQVlBQ0FBR0FBWUFBQUFBQUFJQUVBQVVBQWdBQmdBSEFBd0FBQUFRQUJBQUFBQUFBQUVVRUFBQUFCZ0FBQUFFQUFBQUFBQUFBQUVBQUFBd0FBQUFCQUFFQUFRQUFBQUFBQUFBABggcGFycXVldC1jcHAtYXJyb3cgdmVyc2lvbiAyNy4wLjAZLBwAABwAAADFAQAAUEFSMQ=="},{"day":{"$kind":"date","value":"2024-02-29"},"raw":{"$kind":"bytes","value":"AP8="},"pair":{"$kind":"tuple","value":[1,"🌧"]}}]','[{"$kind":"frame","rows":2,"index":{"names":[null]},"labels":{"dtype":"str","labels":["city","rain"]},"columns":[{"dtype":"str","storage":"pyarrow","at":0},{"dtype":"float64","at":1}],"value":"UEFSMRUEFSYVOEwVBBUAEgAAKLUv/SATmQAABAAAAE9zbG8HAAAAVMWNa3nFjRUGFQoVClwVBBUAFQQVEBUEFQASHAAAAAQBAQMCFQQVIBUyTBUEFQASAAAotS/9IBCBAAAAAAAAAAD4PwAAAAAAAPh/FQYVChUKXBUEFQAVBBUQFQQVABIcAAAABAEBAwIVBBk8NQAYBnNjaGVtYRUEABUMJQIYATAlAEwcAAAAFQolAhgBMQAWBBkcGSwmABwVDBk1AAYQGRgBMBUMFgQWfBaOASZcJggpLBUEFQAVAgAVABUQFQIAPBYWGQYZJgAEAAAAJgAcFQoZNQAGEBkYATEVDBYEFnYWiAEm5AEmlgEpLBUEFQAVAgAVABUQFQIAPCkGGSYABAAAABbyARYEJggWlgIAGRwYDEFSUk9XOnNjaGVtYRjgAS8vLy8vNkFBQUFBUUFBQUFBQUFLQUF3QUJnQUZBQWdBQ2dBQUFBQUJCQUFNQUFBQUNBQUlBQUFBQkFBSUFBQUFCQUFBQUFJQUFBQkVBQUFBQkFBQUFOVC8vLzhBQUFFREVBQUFBQmdBQUFBRUFBQUFBQUFBQUFFQUFBQXhBQVlBQ0FBR0FBWUFBQUFBQUFJQUVBQVVBQWdBQmdBSEFBd0FBQUFRQUJBQUFBQUFBQUVVRUFBQUFCZ0FBQUFFQUFBQUFBQUFBQUVBQUFBd0FBQUFCQUFFQUFRQUFBQUFBQUFBABggcGFycXVldC1jcHAtYXJyb3cgdmVyc2lvbiAyNy4wLjAZLBwAABwAAADFAQAAUEFSMQ=="},{"day":{"$kind":"date","value":"2024-02-29"},"raw":{"$kind":"bytes","value":"AP8="},"pair":{"$kind":"tuple","value":[1,"🌧"]}}]');
INSERT INTO "tasks" VALUES(26,13,22,'task','failed',NULL,0,1,0,0,0,NULL,34,NULL,26,1,NULL,NULL,'ff351de549d302af9aafdf9eee4e43a8','failed',0,0,X'32322C4E6F6E65414C62FD114ED23CB083B1EEEF81267C',26,0,0,0,14,NULL,1.79891673422773385043e+09,1.79891673430573630337e+09,NULL,NULL,'ValueError: No data.',NULL,NULL,'Fail',NULL,NULL);
INSERT INTO "tasks" VALUES(28,13,24,'message','completed',NULL,0,1,0,0,0,NULL,38,NULL,27,1,27,NULL,NULL,NULL,0,0,NULL,NULL,0,0,0,14,NULL,1.79891673422790884968e+09,1.79891673430665564531e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "tasks" VALUES(39,13,24,'compaction','completed',NULL,0,1,0,0,0,NULL,44,NULL,39,0,NULL,NULL,NULL,NULL,0,0,NULL,NULL,0,0,0,14,NULL,1.79891673430711698531e+09,1.79891673430937051774e+09,NULL,NULL,NULL,NULL,NULL,'',NULL,NULL);
INSERT INTO "tasks" VALUES(45,13,24,'task','waiting','request',0,1,1,0,0,NULL,51,NULL,45,1,NULL,NULL,'b3147bde0964f97e24a81590333937c0','asking',0,0,X'32342C4E6F6E654A40ADA10D10D71DD7E23D51812DCCA9',45,0,0,0,14,NULL,1.79891673431103873252e+09,NULL,NULL,NULL,NULL,NULL,NULL,'Forecast',NULL,NULL);
INSERT INTO "tasks" VALUES(53,13,20,'task','running',NULL,0,1,0,0,0,NULL,59,NULL,53,1,NULL,NULL,'ff351de549d3a1ff66824a5419d4cb0b','running',0,0,X'32302C4E6F6E65DBC84E90DEDF2554FB620462AE948351',53,0,0,0,14,NULL,1.79891673432622385027e+09,NULL,NULL,NULL,NULL,NULL,NULL,'Running',NULL,NULL);
INSERT INTO "tasks" VALUES(54,13,20,'task','queued',NULL,0,0,0,0,0,NULL,54,NULL,54,1,NULL,NULL,'ff351de549d3a1ff66824a5419d4cb0b','queued',0,0,X'32302C4E6F6E65C5D925C0CE9CCC49E656F2D91466BAAE',54,0,0,0,14,NULL,1.79891673432644820214e+09,NULL,NULL,NULL,NULL,NULL,NULL,'Queued',NULL,NULL);
INSERT INTO "tasks" VALUES(55,13,20,'task','waiting','prerequisites',2,0,0,0,0,NULL,55,NULL,55,1,NULL,NULL,'ff351de549d3a1ff66824a5419d4cb0b','waiting',0,0,X'32302C4E6F6E652C34352C35339B854E7725D635231C869D80D1F85344',55,0,0,0,14,NULL,1.79891673432659435268e+09,NULL,'[45,53]',NULL,NULL,NULL,NULL,'Waiting',NULL,NULL);
INSERT INTO "tasks" VALUES(57,13,20,'question','queued',NULL,0,0,0,0,0,NULL,57,NULL,56,1,56,NULL,NULL,NULL,0,0,NULL,NULL,0,0,0,14,NULL,1.79891673432674384118e+09,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "tool_calls" VALUES(49,13,45,46,24,5,'call_3_0','lookup','asking',0,NULL,NULL,'{"city": "Oslo"}',NULL,NULL);
CREATE INDEX events_by_room ON events (room);
CREATE INDEX rooms_by_parent ON rooms (parent) WHERE parent IS NOT NULL;
CREATE TRIGGER first_owner_is_host AFTER UPDATE OF owner ON rooms WHEN new.host IS NULL
BEGIN
    UPDATE rooms SET host = new.owner WHERE id = new.id;
END;
CREATE INDEX members_by_agent ON members (agent);
CREATE INDEX tasks_by_state ON tasks (room, state, member, isolated);
CREATE INDEX tasks_by_identity ON tasks (identity, slot) WHERE identity IS NOT NULL;
CREATE INDEX tasks_by_key ON tasks (room, key) WHERE key IS NOT NULL;
CREATE INDEX tasks_by_parent ON tasks (parent, state) WHERE parent IS NOT NULL;
CREATE INDEX tasks_by_message ON tasks (message) WHERE message IS NOT NULL;
CREATE INDEX tasks_by_deadline ON tasks (not_before) WHERE not_before IS NOT NULL;
CREATE UNIQUE INDEX one_live_run ON runs (member, lane) WHERE state = 'running';
CREATE INDEX runs_by_task ON runs (room, task);
CREATE INDEX entries_by_context ON entries (member, lane);
CREATE INDEX entries_by_task ON entries (task, member);
CREATE INDEX summaries ON entries (member, lane) WHERE role = 'summary';
CREATE INDEX calls_by_run ON calls (room, run);
CREATE INDEX live_calls ON calls (room) WHERE state = 'running';
CREATE INDEX tool_calls_by_task ON tool_calls (room, task);
CREATE INDEX failures_by_task ON failures (room, task);
CREATE INDEX requests_by_state ON requests (room, state, task);
CREATE INDEX requests_by_deadline ON requests (expires) WHERE state = 'open' AND expires IS NOT NULL;
CREATE INDEX message_copies ON messages (copy_of) WHERE copy_of IS NOT NULL;
CREATE INDEX messages_by_room ON messages (room);
CREATE UNIQUE INDEX messages_by_key ON messages (room, sender, key) WHERE key IS NOT NULL;
CREATE INDEX invitations_by_room ON invitations (room);
CREATE INDEX invitations_by_key ON invitations (used_by) WHERE used_by IS NOT NULL;
COMMIT;
