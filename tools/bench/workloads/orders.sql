-- Fills, indexes, joins and groups two tables in memory.
CREATE TABLE customers(id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE orders(id INTEGER PRIMARY KEY, customer INTEGER, item TEXT, amount REAL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50000)
INSERT INTO customers SELECT i, printf('customer %d', i * 7919 % 50021), 'city ' || (i % 300) FROM n;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 400000)
INSERT INTO orders SELECT i, 1 + i * 31 % 50000, printf('item %d', i * 17 % 9973), i % 1000 / 10.0 FROM n;
CREATE INDEX by_customer ON orders(customer);
CREATE INDEX by_item ON orders(item);
SELECT city, count(*), round(sum(amount)) FROM orders JOIN customers ON customers.id = customer
GROUP BY city ORDER BY 3 DESC, 1 LIMIT 3;
SELECT sum(length(items)) FROM (SELECT group_concat(upper(item)) AS items FROM orders GROUP BY customer);
UPDATE orders SET item = replace(item, 'item', 'article') WHERE id % 3 = 0;
SELECT count(DISTINCT item) FROM orders;
