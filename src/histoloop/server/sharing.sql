CREATE TABLE accounts (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,                -- As the label log spells the reader.
    role TEXT NOT NULL CHECK (role IN ('owner', 'reader', 'viewer')),
    neutral INTEGER NOT NULL,          -- Slides are shown by number.
    revoked INTEGER NOT NULL DEFAULT 0,
    password TEXT,                     -- Argon2's hash.
    session TEXT NOT NULL,             -- Every session carries it, so a new one ends them all.
    invitation TEXT,                   -- A digest of the link's token.
    expires REAL                       -- The invitation's end, in seconds since 1970.
);

-- The regions that each reader has been given.
CREATE TABLE dealt (
    region INTEGER NOT NULL,
    reader TEXT NOT NULL,
    blind INTEGER NOT NULL,
    skipped INTEGER NOT NULL,
    labelled INTEGER NOT NULL,         -- Noted for blind regions, which stay open to others.
    PRIMARY KEY (region, reader)
);
