CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY, customer_id INTEGER REFERENCES customers, status TEXT, cents INTEGER
);

CREATE TEMP VIEW numbers AS
WITH RECURSIVE up_to (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up_to WHERE n < 20000)
SELECT n, n * n % 1009 AS mixed FROM up_to;

INSERT INTO customers
SELECT n, 'Customer ' || n,
    CASE mixed % 4 WHEN 0 THEN 'Oslo' WHEN 1 THEN 'Lima' WHEN 2 THEN 'Pune' ELSE 'Accra' END
FROM numbers WHERE n <= 500;

INSERT INTO orders
SELECT n, 1 + n * 7919 % 499,
    CASE mixed % 5 WHEN 0 THEN 'returned' WHEN 1 THEN 'open' ELSE 'delivered' END,
    500 + n * mixed % 19997
FROM numbers;
