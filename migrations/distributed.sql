-- Applied only on Citus: by `distribute`, and again after each upgrade. See db/citus.py.

-- Citus moves a shard by reading it as whoever asked. Under row-level security it would find no rows, copy those, and
-- drop the original. So a policy that finds no tenant stops the move. A superuser passes no policy, and copies all.
CREATE OR REPLACE FUNCTION no_tenant() RETURNS bigint LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_query() ~ 'SELECT pg_catalog\.worker_(copy_table_to_node|split_copy)\(' THEN
        RAISE insufficient_privilege USING MESSAGE = 'Move shards as a superuser. This role cannot see their rows.';
    END IF;
    RETURN NULL;
END $$;

CREATE OR REPLACE FUNCTION current_tenant() RETURNS bigint LANGUAGE sql STABLE
RETURN coalesce(nullif(current_setting('kapacitor.tenant', true), '')::bigint, no_tenant());

-- Puts a table's rows on the workers, each tenant's beside its rows of every other table.
CREATE OR REPLACE PROCEDURE distribute_by_tenant(target regclass) LANGUAGE plpgsql AS $$
DECLARE
    its_trigger record;
    definitions text[] := '{}';
    definition text;
BEGIN
    -- Copying the stored rows is no change, so it must fire no trigger.
    FOR its_trigger IN SELECT oid, tgname FROM pg_trigger WHERE tgrelid = target AND NOT tgisinternal LOOP
        definitions := definitions || pg_get_triggerdef(its_trigger.oid);
        EXECUTE format('DROP TRIGGER %I ON %s', its_trigger.tgname, target);
    END LOOP;
    -- Citus refuses a policy that holds a subquery.
    EXECUTE format('ALTER POLICY own_tenant ON %s USING (tenant_id = current_tenant())', target);
    -- Citus sends the stored rows by COPY, which row-level security forbids. No one else sees it lifted meanwhile.
    EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', target);
    PERFORM create_distributed_table(
        target, 'tenant_id', colocate_with => CASE WHEN target = 'members'::regclass THEN 'none' ELSE 'members' END);
    EXECUTE format('ALTER TABLE %s FORCE ROW LEVEL SECURITY', target);
    FOREACH definition IN ARRAY definitions LOOP
        EXECUTE definition;
    END LOOP;
END $$;

-- A migration calls this for each new table, which is thereby distributed before the migration fills it.
CREATE OR REPLACE PROCEDURE isolate_tenants(target regclass) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', target);
    EXECUTE format('CREATE POLICY own_tenant ON %s USING (tenant_id = current_tenant())', target);
    CALL distribute_by_tenant(target);
END $$;

-- What passages_matching() is in the first migration, which explains it. This one runs on the tenant's worker, and
-- names the shard, because Citus could not route a statement that keeps the planner off `tenant_id`.
CREATE OR REPLACE FUNCTION shard_passages_matching(shard bigint, queries tsquery[], repo bigint) RETURNS bytea[]
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    tenant bigint := current_tenant();
    probe text := format(
        'SELECT coalesce(string_agg(posting, %L), %1$L) FROM %I WHERE tsv @@ $1 AND tenant_id + 0 = $2 %s',
        '', 'passages_' || shard, CASE WHEN repo IS NOT NULL THEN 'AND repo_key = $3' END);
    query tsquery;
    postings bytea;
    found bytea[] := '{}';
BEGIN
    PERFORM set_config('kapacitor.index_probe', 'on', true);
    FOREACH query IN ARRAY queries LOOP
        EXECUTE probe INTO postings USING query, tenant, repo;
        found := found || postings;
    END LOOP;
    PERFORM set_config('kapacitor.index_probe', '', true);
    RETURN found;
END $$;

CREATE OR REPLACE FUNCTION passages_matching(queries tsquery[], repo bigint) RETURNS bytea[] LANGUAGE plpgsql AS $$
DECLARE
    tenant bigint := current_tenant();
    shard bigint := get_shard_id_for_distribution_column('passages', coalesce(tenant, 0));
    found bytea[];
BEGIN
    -- Naming a table takes the call to the worker. The count makes it one row, also for a tenant with no members.
    SELECT shard_passages_matching(shard, queries, repo) INTO found
    FROM (SELECT count(*) FROM members WHERE tenant_id = coalesce(tenant, 0) AND id = 0) on_its_worker;
    RETURN found;
END $$;
