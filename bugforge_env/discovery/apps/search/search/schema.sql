CREATE TABLE recipes (
    id INTEGER PRIMARY KEY,
    title TEXT NOT NULL,
    course TEXT NOT NULL,
    minutes INTEGER NOT NULL,
    vegetarian INTEGER NOT NULL,
    ingredients TEXT NOT NULL,
    rating INTEGER,
    saved INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE searches (id INTEGER PRIMARY KEY, words TEXT NOT NULL UNIQUE);

INSERT INTO recipes (title, course, minutes, vegetarian, ingredients, rating) VALUES
    ('Apple crumble', 'Dessert', 50, 1, 'apple, flour, butter, sugar', 4),
    ('Bean chilli', 'Main', 45, 1, 'beans, tomato, onion, garlic', NULL),
    ('Beef stew', 'Main', 150, 0, 'beef, carrot, onion, potato', 3),
    ('Bruschetta', 'Starter', 10, 1, 'bread, tomato, garlic, basil', NULL),
    ('Chicken curry', 'Main', 40, 0, 'chicken, onion, garlic, rice', 4),
    ('Chocolate mousse', 'Dessert', 20, 1, 'chocolate, egg, cream, sugar', NULL),
    ('Fish pie', 'Main', 70, 0, 'cod, potato, cream, butter', NULL),
    ('Garlic prawns', 'Starter', 12, 0, 'prawns, garlic, butter, lemon', 3),
    ('Greek salad', 'Starter', 15, 1, 'tomato, cucumber, feta, onion', NULL),
    ('Lemon tart', 'Dessert', 75, 1, 'lemon, egg, flour, butter, sugar', 2),
    ('Lentil soup', 'Starter', 35, 1, 'lentils, carrot, onion, lemon', NULL),
    ('Mushroom risotto', 'Main', 38, 1, 'rice, mushrooms, onion, butter', 3),
    ('Omelette', 'Main', 8, 1, 'egg, butter, chives', NULL),
    ('Pancakes', 'Dessert', 25, 1, 'flour, egg, milk, lemon', NULL),
    ('Ratatouille', 'Main', 60, 1, 'aubergine, tomato, onion, garlic', 2),
    ('Rice pudding', 'Dessert', 55, 1, 'rice, milk, sugar', NULL),
    ('Spaghetti carbonara', 'Main', 22, 0, 'spaghetti, bacon, egg, cheese', NULL),
    ('Tomato soup', 'Starter', 30, 1, 'tomato, onion, garlic, cream', NULL);
