ALTER TABLE session_texts
    ADD COLUMN summary_version smallint NOT NULL DEFAULT 0,  -- older ones are made again in the background
    ADD COLUMN shortlist bytea;  -- the indexes and scores of the most telling events so far, with none of their text
CREATE INDEX ON session_texts (tenant_id, summary_version);

ALTER TABLE session_status ADD COLUMN reported_at timestamptz;
