# shellcheck shell=sh
[ "$(psql -Atc 'SELECT array_agg(id ORDER BY id) FROM customers')" = '{1,2,4}' ] &&
  psql -c "INSERT INTO customers (email) VALUES ('bo@example.org')" 2>&1 | grep -q 'duplicate key'
