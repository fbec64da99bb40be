-- Lets a replay from Kurrent's client fill a gap in a file's line numbers. A gap is a pair: its first and last number.
ALTER TABLE line_cursors
    ADD COLUMN gaps int[][] NOT NULL DEFAULT '{}',
    ADD COLUMN doubt text NOT NULL DEFAULT 'none' CHECK (doubt IN ('none', 'raised', 'replaying')),
    ADD COLUMN replay_last_number int NOT NULL DEFAULT -1,
    ADD COLUMN replay_lines int NOT NULL DEFAULT 0,
    ADD COLUMN replay_prefix_hash bytea NOT NULL DEFAULT '\x0000000000000000',
    ADD COLUMN replay_gaps int[][] NOT NULL DEFAULT '{}';
