-- sealed_token stays the bare access token, which is how release 0.1.0 reads it.
ALTER TABLE identities
    ADD COLUMN sealed_refresh_token bytea,
    -- Release 0.1.0 did not note whether a token expires, so any token of its may.
    ADD COLUMN token_may_expire boolean NOT NULL DEFAULT true,
    -- The refresh token was sent and no new one was stored, so GitHub may count it as spent.
    ADD COLUMN refresh_unanswered boolean NOT NULL DEFAULT false,
    ADD COLUMN unconfirmed_since timestamptz;
