-- For psql, with the new role's password in KAPACITOR_DB_PASSWORD. Run it as a superuser, or as an admin who may create
-- roles and databases, which is what a managed service gives you.
\set ON_ERROR_STOP on
\getenv password KAPACITOR_DB_PASSWORD
CREATE ROLE kapacitor LOGIN PASSWORD :'password';
-- Only a superuser, or a member of a role, may give that role a database.
SELECT 'GRANT kapacitor TO CURRENT_USER' FROM pg_roles WHERE rolname = current_user AND NOT rolsuper \gexec
CREATE DATABASE kapacitor OWNER kapacitor ENCODING 'UTF8' TEMPLATE template0;
\connect kapacitor
DO $$ BEGIN
    IF EXISTS (SELECT FROM pg_available_extensions WHERE name = 'vector') THEN
        CREATE EXTENSION vector;
    END IF;
EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN
    RAISE WARNING 'You may not create the extension "vector" here, so searches will be by keyword until it is enabled.';
END $$;
