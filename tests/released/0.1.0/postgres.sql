CREATE SCHEMA tailrace;
CREATE TABLE public.t (
    id integer NOT NULL,
    price numeric(6,2),
    note text,
    twice numeric(16,2)
);
CREATE TABLE tailrace.claims (
    pipeline text NOT NULL,
    partition text NOT NULL,
    owner bigint NOT NULL,
    backend integer NOT NULL,
    claimed timestamp with time zone NOT NULL
);
CREATE TABLE tailrace.positions (
    pipeline text NOT NULL,
    key text NOT NULL,
    value text NOT NULL
);
CREATE TABLE tailrace.version (
    version integer NOT NULL
);
INSERT INTO public.t VALUES (1, 1.50, 'é', 3.00);
INSERT INTO public.t VALUES (2, NULL, 'b', NULL);
INSERT INTO tailrace.claims VALUES ('job', '', 8907932422347809248, 8758, '2026-12-26 09:16:25.839101+00');
INSERT INTO tailrace.positions VALUES ('job', 'postgres:slot', '{"ours":true,"name":"released","database":"${database}","publication":"tailrace_released","system":"${system}","timeline":1,"publication_oid":${publication},"inserts_oid":${inserts},"version":1}');
INSERT INTO tailrace.positions VALUES ('job', 'sink:filled:tailrace_stage_aaaf5a970e52779c', 'current');
INSERT INTO tailrace.positions VALUES ('job', 'pipeline:sink:public.t', '{"table":{"schema":"public","name":"t","database":"${database}","columns":[{"name":"id","type":"INT","not_null":true,"in_old_row":true,"number":1,"native":"integer","native_detail":"{\"version\":1,\"base\":\"int4\",\"kind\":\"builtin\"}"},{"name":"price","type":"DECIMAL(6, 2)","may_be_absent":true,"number":2,"native":"numeric(6,2)","native_detail":"{\"version\":1,\"base\":\"numeric\",\"kind\":\"builtin\",\"modifier\":393222}"},{"name":"note","type":"STRING","may_be_absent":true,"number":3,"native":"text","native_detail":"{\"version\":1,\"base\":\"text\",\"kind\":\"builtin\"}"},{"name":"twice","type":"DECIMAL(16, 2)","may_be_absent":true}],"key":[0]},"version":1}');
INSERT INTO tailrace.positions VALUES ('job', 'pipeline:output:public.t', '{"table":{"schema":"public","name":"t","database":"${database}","columns":[{"name":"id","type":"INT","not_null":true,"in_old_row":true,"number":1,"native":"integer","native_detail":"{\"version\":1,\"base\":\"int4\",\"kind\":\"builtin\"}"},{"name":"price","type":"DECIMAL(6, 2)","may_be_absent":true,"number":2,"native":"numeric(6,2)","native_detail":"{\"version\":1,\"base\":\"numeric\",\"kind\":\"builtin\",\"modifier\":393222}"},{"name":"note","type":"STRING","may_be_absent":true,"number":3,"native":"text","native_detail":"{\"version\":1,\"base\":\"text\",\"kind\":\"builtin\"}"},{"name":"twice","type":"DECIMAL(16, 2)","may_be_absent":true}],"key":[0]},"dropped":false,"incomplete":false,"version":1}');
INSERT INTO tailrace.positions VALUES ('job', 'postgres:table:public.t', '{"oid":${table},"schema":"public","name":"t","signature":"61704ca4443de560 9cb13c1a5627b038","published":"${publication}:${listing}","last_attnum":3,"last_number":3,"columns":[{"name":"id","attnum":1,"number":1,"type":23,"modifier":-1,"native":"integer","detail":"{\"version\":1,\"base\":\"int4\",\"kind\":\"builtin\"}","changed_by":${created},"key":1,"not_null":true,"identity":true},{"name":"price","attnum":2,"number":2,"type":1700,"modifier":393222,"native":"numeric(6,2)","detail":"{\"version\":1,\"base\":\"numeric\",\"kind\":\"builtin\",\"modifier\":393222}","changed_by":${created},"toastable":true},{"name":"note","attnum":3,"number":3,"type":25,"modifier":-1,"native":"text","detail":"{\"version\":1,\"base\":\"text\",\"kind\":\"builtin\"}","changed_by":${created},"toastable":true}],"members":[{"oid":${table},"filenode":${table}}],"dropped":[],"version":1}');
INSERT INTO tailrace.positions VALUES ('job', 'postgres:place', '{"version":1,"lsn":"${lsn}"}');
INSERT INTO tailrace.positions VALUES ('job', 'pipeline:input:public.t', '{"name":[null,"public","t"],"recipe":"b9d56135a7b31624","columns":null,"copy":false,"version":1}');
INSERT INTO tailrace.version VALUES (1);
ALTER TABLE ONLY public.t
    ADD CONSTRAINT t_pkey PRIMARY KEY (id);
ALTER TABLE ONLY tailrace.claims
    ADD CONSTRAINT claims_pkey PRIMARY KEY (pipeline, partition);
ALTER TABLE ONLY tailrace.positions
    ADD CONSTRAINT positions_pkey PRIMARY KEY (pipeline, key);
