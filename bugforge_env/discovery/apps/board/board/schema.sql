CREATE TABLE cards (
    id INTEGER PRIMARY KEY,
    title TEXT NOT NULL,
    lane TEXT NOT NULL,
    position INTEGER NOT NULL,
    archived INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE steps (
    id INTEGER PRIMARY KEY,
    card_id INTEGER NOT NULL REFERENCES cards,
    text TEXT NOT NULL,
    done INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE comments (
    id INTEGER PRIMARY KEY,
    card_id INTEGER NOT NULL REFERENCES cards,
    author TEXT NOT NULL,
    text TEXT NOT NULL
);
CREATE TABLE visits (
    card_id INTEGER NOT NULL REFERENCES cards,
    member TEXT NOT NULL,
    last_comment INTEGER NOT NULL,
    PRIMARY KEY (card_id, member)
);

INSERT INTO cards (title, lane, position) VALUES
    ('Book the venue', 'To do', 1), ('Print the badges', 'To do', 2), ('Order lunch', 'To do', 3),
    ('Test the projector', 'To do', 4), ('Write the welcome talk', 'To do', 5),
    ('Invite the speakers', 'Doing', 1),
    ('Pick a date', 'Done', 1), ('Set the budget', 'Done', 2);
INSERT INTO steps (card_id, text, done) VALUES
    (1, 'Compare three halls', 1), (1, 'Visit the best one', 0), (1, 'Pay the deposit', 0),
    (3, 'Count the guests', 1), (3, 'Ask about allergies', 0), (3, 'Call the caterer', 0);
