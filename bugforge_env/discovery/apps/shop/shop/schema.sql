-- Money is in cents.
CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT NOT NULL, price INTEGER NOT NULL, stock INTEGER NOT NULL);
CREATE TABLE coupons (code TEXT PRIMARY KEY, percent INTEGER NOT NULL, minimum INTEGER NOT NULL);
CREATE TABLE cart_lines (
    owner TEXT NOT NULL,
    product_id INTEGER NOT NULL REFERENCES products,
    quantity INTEGER NOT NULL,
    PRIMARY KEY (owner, product_id)
);
CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    customer TEXT NOT NULL,
    total INTEGER NOT NULL,
    cancelled INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE order_lines (
    order_id INTEGER NOT NULL REFERENCES orders,
    product_id INTEGER NOT NULL REFERENCES products,
    quantity INTEGER NOT NULL
);

INSERT INTO products (name, price, stock) VALUES
    ('Coffee', 1200, 20), ('Dark chocolate', 350, 30), ('Green tea', 600, 15), ('Honey', 800, 12),
    ('Olive oil', 1500, 10), ('Pasta', 250, 40), ('Saffron', 2000, 3), ('Vanilla', 900, 4);
INSERT INTO coupons VALUES ('SAVE10', 10, 3000), ('FEAST20', 20, 6000);
