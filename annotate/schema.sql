PRAGMA journal_mode = WAL;
PRAGMA user_version = 2;

-- Every face that has been offered for labelling. Columns as in labels.Item.
CREATE TABLE items (
    id TEXT PRIMARY KEY, task TEXT, source TEXT, time REAL,
    x REAL, y REAL, width REAL, height REAL, landmarks TEXT, is_photo INTEGER,
    name TEXT, person TEXT, shot INTEGER, shot_start REAL
);
CREATE INDEX items_by_place ON items (source, task, time);

-- Append-only. `op` is the sender's idempotency key.
-- The columns after it are as in labels.Answer.
CREATE TABLE log (
    seq INTEGER PRIMARY KEY, op TEXT UNIQUE,
    item TEXT REFERENCES items ON DELETE CASCADE, annotator TEXT, label TEXT,
    start REAL, apex REAL, "end" REAL, at TEXT, units TEXT,
    suggestion TEXT, suggestion_shown INTEGER, how TEXT
);
CREATE INDEX log_by_item ON log (item);

-- Each annotator's current answer, and current settlement, for an item.
CREATE TABLE standing (
    item TEXT REFERENCES items ON DELETE CASCADE, annotator TEXT, settles INTEGER, seq INTEGER,
    PRIMARY KEY (item, annotator, settles)
) WITHOUT ROWID;
CREATE TRIGGER keep_standing AFTER INSERT ON log BEGIN
    DELETE FROM standing
        WHERE item = new.item AND annotator = new.annotator AND settles = (new.how = 'settled');
    INSERT INTO standing
        SELECT new.item, new.annotator, new.how = 'settled', new.seq WHERE new.label != '';
END;

CREATE TABLE pictures (
    name TEXT PRIMARY KEY, item TEXT REFERENCES items ON DELETE CASCADE, png BLOB
);
CREATE INDEX pictures_by_item ON pictures (item);

-- The split (train, test or validation) of each item, for each split scheme.
CREATE TABLE sides (
    item TEXT REFERENCES items ON DELETE CASCADE, scheme TEXT, side TEXT,
    PRIMARY KEY (item, scheme)
) WITHOUT ROWID;

CREATE TABLE annotators (folded TEXT PRIMARY KEY, name TEXT);
CREATE TABLE label_sets (task TEXT PRIMARY KEY, labels TEXT);

-- JSON values that change in the same transaction as the labels.
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);
