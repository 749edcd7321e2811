CREATE TABLE customers (id serial PRIMARY KEY, email text NOT NULL);
INSERT INTO customers (email)
VALUES ('ann@example.org'), ('bo@example.org'), ('ann@example.org'), ('cy@example.org');
