-- A table of all common types, with ordinary values, edge values and NULLs.
CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy');
CREATE TABLE kinds (
    id int PRIMARY KEY,
    c_bool boolean, c_int2 smallint, c_int4 integer, c_int8 bigint, c_float4 real, c_float8 double precision,
    c_numeric numeric(12, 2), c_wide numeric(38, 10), c_free numeric,
    c_text text, c_varchar varchar(20), c_char char(5), c_bytea bytea,
    c_date date, c_time time, c_time3 time(3), c_timetz timetz,
    c_timestamp timestamp, c_timestamp3 timestamp(3), c_timestamptz timestamptz, c_interval interval,
    c_uuid uuid, c_json json, c_jsonb jsonb, c_enum mood, c_inet inet,
    c_ints integer[], c_texts text[],
    c_required text NOT NULL, c_large text
);
ALTER TABLE kinds ALTER c_large SET STORAGE EXTERNAL;

CREATE FUNCTION add_kinds(base int) RETURNS void LANGUAGE sql AS $body$
    INSERT INTO kinds VALUES
        (base + 1, true, 12, 123456, 1234567890123, 1.5, 2.25, 1234.50, 1234567890123456789012345678.0123456789, 3.14159,
         'héllo "wörld" \ 😀', 'short', 'ab', '\x00ff10fb',
         '2031-04-05', '06:07:08.123456', '06:07:08.12', '06:07:08.5+00',
         '2031-04-05 06:07:08.123456', '2031-04-05 06:07:08.12', '2031-04-05 06:07:08.123456+02', '3 days 04:05:06.789',
         'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b": 1,  "a": [1, 2]}', '{"b": 1, "a": [1, 2]}', 'happy', '192.0.2.1/24',
         '{1,2,NULL}', '{a,"b c",NULL}', 'one', repeat('large ', 500)),
        (base + 2, false, -32768, -2147483648, -9223372036854775808, -3.4e38, 1e-300, -0.01, -0.0000000001, -100,
         E'line\nbreak\ttab\x01', '', '', '',
         '1969-12-31', '00:00:00', '23:59:59.999', '00:00:00+00',
         '1969-12-31 23:59:59.999999', '1900-01-01 00:00:00', '1970-01-01 00:00:00+00', '-00:00:01',
         '00000000-0000-0000-0000-000000000000', 'null', '"text"', 'sad', '::1', '{}', '{}', '', '');
    INSERT INTO kinds (id, c_required) VALUES (base + 3, 'nulls');
$body$;
