-- Nothing tells whether a stored client ever had a grant, so each gets the longer period, counted from the upgrade.
ALTER TABLE oauth_clients ADD COLUMN kept_until timestamptz NOT NULL DEFAULT now() + interval '365 days';
