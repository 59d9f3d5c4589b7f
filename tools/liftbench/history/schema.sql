-- Local folders that have been read, and how each looked then.
CREATE TABLE sources (path TEXT PRIMARY KEY, stamp TEXT NOT NULL) WITHOUT ROWID;

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    source TEXT REFERENCES sources ON DELETE CASCADE,  -- NULL for an upload
    digest TEXT NOT NULL,
    started_at TEXT NOT NULL,
    batch TEXT NOT NULL,
    dataset TEXT NOT NULL,
    agent TEXT NOT NULL,
    model TEXT NOT NULL,
    label TEXT NOT NULL,
    kind TEXT NOT NULL,
    tier TEXT NOT NULL,
    status TEXT NOT NULL,
    verdict TEXT,
    words TEXT NOT NULL,
    document TEXT NOT NULL
);
CREATE INDEX runs_by_time ON runs (started_at, id);
CREATE INDEX runs_by_batch ON runs (batch, started_at, id);
CREATE INDEX runs_by_source ON runs (source);

CREATE TABLE artifacts (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL,
    size INTEGER NOT NULL,
    digest TEXT NOT NULL,
    deflated BLOB NOT NULL,
    PRIMARY KEY (run, name)
);

CREATE TABLE evals (
    id INTEGER PRIMARY KEY,
    dataset TEXT NOT NULL,
    name TEXT NOT NULL,
    words TEXT NOT NULL,
    UNIQUE (dataset, name)
);

CREATE TABLE points (
    run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE,
    eval INTEGER NOT NULL REFERENCES evals,
    started_at TEXT NOT NULL,
    digest TEXT,
    control REAL,
    treatment REAL,
    PRIMARY KEY (run, eval)
) WITHOUT ROWID;
CREATE INDEX points_by_eval ON points (eval, started_at);

CREATE TRIGGER forget_eval AFTER DELETE ON points
WHEN NOT EXISTS (SELECT 1 FROM points WHERE eval = old.eval)
BEGIN
    DELETE FROM evals WHERE id = old.eval;
END;
