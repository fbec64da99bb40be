ALTER TABLE session_texts
    ADD COLUMN written_topics text[] NOT NULL DEFAULT '{}',
    ADD COLUMN revision bigint NOT NULL DEFAULT 0;  -- tells background work that a session has changed
