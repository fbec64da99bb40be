ALTER TABLE grants ADD COLUMN refreshed_at timestamptz;
