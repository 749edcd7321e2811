# shellcheck shell=sh
psql --set ON_ERROR_STOP=1 <<'SQL'
DELETE FROM customers WHERE id NOT IN (SELECT min(id) FROM customers GROUP BY email);
ALTER TABLE customers ADD UNIQUE (email);
SQL
