CREATE TABLE classes (
    id INTEGER PRIMARY KEY,
    value INTEGER NOT NULL UNIQUE,
    name TEXT NOT NULL,
    color TEXT NOT NULL
);

-- Files and settings that use a class's earlier name still find it.
CREATE TABLE former_names (
    name TEXT NOT NULL,
    class INTEGER NOT NULL REFERENCES classes
);

CREATE TABLE slides (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    path TEXT NOT NULL,
    relative_path TEXT NOT NULL,       -- From the project's folder, for when both move together.
    stamp TEXT NOT NULL,               -- Size and time of the file when it was last fingerprinted.
    scan TEXT NOT NULL,                -- JSON: fingerprint, size, scanned area, own pixel size.
    um_per_px REAL NOT NULL,
    um_per_px_listed INTEGER NOT NULL, -- A slide list gave it, so it overrides the file's.
    patient TEXT,
    split TEXT NOT NULL CHECK (split IN ('train', 'test')),
    "group" TEXT,
    site TEXT,
    removed INTEGER NOT NULL
);

-- The label log. See labels/history.py for what the columns mean.
CREATE TABLE edits (
    position INTEGER PRIMARY KEY,
    time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    id TEXT NOT NULL UNIQUE,
    action TEXT NOT NULL,
    kind TEXT NOT NULL,
    reader TEXT NOT NULL,
    slide INTEGER REFERENCES slides,
    fingerprint TEXT,
    source TEXT,
    purpose TEXT,
    origin TEXT,
    model TEXT,
    target TEXT,
    merged INTEGER REFERENCES classes,
    merged_into INTEGER REFERENCES classes
);

CREATE TABLE shapes (
    edit TEXT NOT NULL REFERENCES edits (id),
    number INTEGER NOT NULL,           -- Later shapes lie over earlier ones.
    meaning INTEGER NOT NULL,          -- A class id, or -1 erased, -2 unsure, -3 excluded.
    wkb BLOB NOT NULL,                 -- In level-0 pixels.
    PRIMARY KEY (edit, number)
);

CREATE TRIGGER edits_stay BEFORE DELETE ON edits
BEGIN SELECT RAISE(ABORT, 'the label log is append-only'); END;
CREATE TRIGGER edits_stand BEFORE UPDATE ON edits
BEGIN SELECT RAISE(ABORT, 'the label log is append-only'); END;
CREATE TRIGGER shapes_stay BEFORE DELETE ON shapes
BEGIN SELECT RAISE(ABORT, 'the label log is append-only'); END;
CREATE TRIGGER shapes_stand BEFORE UPDATE ON shapes
BEGIN SELECT RAISE(ABORT, 'the label log is append-only'); END;

-- Kept here and not in the cache: a projection is fitted once.
CREATE TABLE feature_spaces (
    number INTEGER PRIMARY KEY,
    encoder TEXT NOT NULL,
    um_per_px REAL NOT NULL,
    scales INTEGER NOT NULL,
    fitted_on TEXT NOT NULL,           -- JSON: slide ids.
    details TEXT NOT NULL,             -- JSON.
    arrays BLOB NOT NULL               -- safetensors.
);

CREATE TABLE rounds (
    number INTEGER PRIMARY KEY,
    time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    model TEXT NOT NULL,
    log_position INTEGER NOT NULL,     -- The model learnt from the edits up to this one.
    live INTEGER NOT NULL,             -- The workbench closed it, and not `train`.
    pinned INTEGER NOT NULL DEFAULT 0
);

-- Time that readers spent in the workbench.
CREATE TABLE effort (
    id TEXT PRIMARY KEY,
    reader TEXT NOT NULL,
    round INTEGER NOT NULL,
    seconds REAL NOT NULL
);

CREATE TABLE regions (
    number INTEGER PRIMARY KEY,
    round INTEGER NOT NULL,            -- 0 for an audit's.
    slide INTEGER NOT NULL REFERENCES slides,
    fingerprint TEXT NOT NULL,
    x INTEGER NOT NULL,
    y INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    reason TEXT NOT NULL,
    strategy TEXT NOT NULL,
    seed INTEGER NOT NULL,
    labelled_before REAL NOT NULL,     -- Square pixels of labels in it when it was suggested.
    skipped INTEGER NOT NULL DEFAULT 0
);

-- Regions for readers to grade. Where there are imported ones, every strategy chooses among them.
CREATE TABLE candidates (
    number INTEGER PRIMARY KEY,
    slide INTEGER NOT NULL REFERENCES slides,
    fingerprint TEXT NOT NULL,
    x INTEGER NOT NULL,
    y INTEGER NOT NULL,
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    imported INTEGER NOT NULL,
    withdrawn INTEGER NOT NULL DEFAULT 0
);

-- Only added to. A reader's latest row for a candidate and round is the one that counts.
CREATE TABLE grades (
    number INTEGER PRIMARY KEY,
    time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),
    candidate INTEGER NOT NULL REFERENCES candidates,
    round INTEGER NOT NULL REFERENCES rounds, -- Whose model made the map.
    reader TEXT NOT NULL,
    grades TEXT NOT NULL               -- JSON: by class id. A class that is not there has none.
);
