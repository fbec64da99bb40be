-- A table of its own, so that no query of members can pass a hash on by accident.
CREATE TABLE passwords (
    tenant_id bigint NOT NULL,
    member_id bigint NOT NULL,
    hash text NOT NULL,     -- Argon2id, with its salt and parameters
    PRIMARY KEY (tenant_id, member_id),
    FOREIGN KEY (tenant_id, member_id) REFERENCES members ON DELETE CASCADE
);
CALL isolate_tenants('passwords');

-- How a browser signed in: 'link', 'invitation', 'password' or a provider's issuer.
ALTER TABLE grants ADD COLUMN opened_by text;

-- What is left of an invitation once it is spent. It admits nobody.
CREATE TABLE used_invitations (
    tenant_id bigint NOT NULL REFERENCES tenants ON DELETE CASCADE,
    id bigint NOT NULL,
    hash bytea NOT NULL,
    member_id bigint,   -- who joined with it
    used_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant_id, id)
);
CALL isolate_tenants('used_invitations');

-- Sign-in looks for invitations before it has a tenant, and one holds only while its author is an admin.
CREATE POLICY directory ON members FOR SELECT
    USING (role = 'admin' AND current_setting('kapacitor.directory', true) = 'on');
