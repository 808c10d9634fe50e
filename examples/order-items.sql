CREATE TABLE orders (id bigint PRIMARY KEY, customer_email text, customer_card text);

CREATE TABLE order_items (
    order_id bigint REFERENCES orders,
    line integer,
    sku text NOT NULL,
    quantity integer NOT NULL CHECK (quantity > 0),
    PRIMARY KEY (order_id, line)
);
