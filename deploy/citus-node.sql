-- For psql, as a superuser, once on each node of a Citus cluster. The superuser's password is in POSTGRES_PASSWORD, and
-- the new role's in KAPACITOR_DB_PASSWORD. Both must be the same on every node.
\set ON_ERROR_STOP on
\getenv superuser_password POSTGRES_PASSWORD
\getenv password KAPACITOR_DB_PASSWORD
CREATE ROLE kapacitor LOGIN PASSWORD :'password';
CREATE DATABASE kapacitor OWNER kapacitor ENCODING 'UTF8' TEMPLATE template0;
\connect kapacitor
CREATE EXTENSION citus;
SELECT 'CREATE EXTENSION vector' FROM pg_available_extensions WHERE name = 'vector' \gexec
-- Nodes log in to each other with these. A node id of 0 stands for every node.
INSERT INTO pg_dist_authinfo (nodeid, rolename, authinfo)
SELECT 0, name, 'password=''' || regexp_replace(secret, '[''\\]', '\\\&', 'g') || ''''
FROM (VALUES (current_user::text, :'superuser_password'), ('kapacitor', :'password')) AS roles(name, secret);
