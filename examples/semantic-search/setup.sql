CREATE DATABASE help;
\connect help
CREATE TABLE articles (id int PRIMARY KEY, body text, views int DEFAULT 0);
INSERT INTO articles VALUES
    (1, 'To reset your password, follow the link that we send by email.'),
    (2, 'Parcels usually arrive within three working days.'),
    (3, 'We accept credit cards and bank transfers.');

CREATE DATABASE search;
\connect search
CREATE EXTENSION vector;
CREATE TABLE articles (id int PRIMARY KEY, body text, views int, embedding vector(384));
CREATE INDEX ON articles USING hnsw (embedding vector_cosine_ops);
