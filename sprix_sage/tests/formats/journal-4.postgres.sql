CREATE TABLE sprix_agents (
    key text NOT NULL,
    agent text NOT NULL,
    is_disabled integer DEFAULT 0 NOT NULL,
    switched_by text,
    switched_ms bigint,
    trial text
);
CREATE TABLE sprix_attempts (
    key text NOT NULL,
    task text,
    run_id text,
    number integer,
    step text,
    weight double precision,
    agent text,
    pool text,
    day integer,
    billed double precision NOT NULL,
    estimated double precision NOT NULL,
    reserved double precision DEFAULT 0 NOT NULL,
    is_priced integer DEFAULT 1 NOT NULL,
    resends integer DEFAULT 0 NOT NULL,
    repeated double precision DEFAULT 0 NOT NULL,
    worker text,
    is_live integer DEFAULT 0 NOT NULL,
    has_slot integer DEFAULT 0 NOT NULL,
    is_trial integer DEFAULT 0 NOT NULL,
    expected_ms double precision,
    ending text,
    took_ms double precision,
    score double precision,
    verdict double precision,
    is_audit integer DEFAULT 0 NOT NULL,
    is_from_log integer DEFAULT 0 NOT NULL,
    written_ms bigint NOT NULL
);
CREATE TABLE sprix_damaged (
    what text NOT NULL,
    set_aside_ms bigint NOT NULL,
    body text
);
CREATE TABLE sprix_inbox (
    task text NOT NULL,
    run_id text NOT NULL,
    number bigint NOT NULL,
    is_open integer NOT NULL,
    written_ms bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE sprix_journal (
    format text,
    schema_version integer,
    journal_id text
);
CREATE TABLE sprix_pools (
    pool text NOT NULL,
    cap double precision,
    period text
);
CREATE TABLE sprix_records (
    id bigint NOT NULL,
    "position" bigint,
    key text,
    task text,
    written_ms bigint NOT NULL,
    body text
);
ALTER TABLE sprix_records ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME sprix_records_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE sprix_roster (
    key text NOT NULL,
    agent text NOT NULL
);
CREATE TABLE sprix_run_changes (
    key text NOT NULL,
    number integer NOT NULL,
    body text NOT NULL
);
CREATE TABLE sprix_runs (
    key text NOT NULL,
    revision bigint NOT NULL,
    is_finished integer NOT NULL,
    written_ms bigint NOT NULL,
    body text NOT NULL,
    run text,
    worker text,
    is_taken integer DEFAULT 0 NOT NULL,
    changes integer DEFAULT 0 NOT NULL,
    task_id text,
    status text,
    code text,
    began_ms bigint
);
CREATE TABLE sprix_snapshots (
    "position" bigint NOT NULL,
    body text NOT NULL
);
CREATE TABLE sprix_spend (
    pool text NOT NULL,
    day integer NOT NULL,
    billed double precision NOT NULL,
    estimated double precision NOT NULL
);
CREATE TABLE sprix_waiters (
    key text NOT NULL,
    worker text NOT NULL,
    agent text NOT NULL,
    queued_ms bigint NOT NULL,
    written_ms bigint NOT NULL
);
CREATE TABLE sprix_workers (
    worker text NOT NULL,
    expires_ms bigint NOT NULL,
    is_closed integer DEFAULT 0 NOT NULL,
    process text
);
INSERT INTO sprix_agents VALUES ('e02eb0bdea48ccdb350ea2fcb434bd89b933ab87b0eba507fdffd84e92f0c216', 'bo', 1, 'on-call', 1798881768771, NULL);
INSERT INTO sprix_attempts VALUES ('353d274f53ba19e93c767b3911d3a040', 'memo', 'd330ab16a5124ed595331da9840861c5', 1, 'draft', 1, 'ada', 'acme', 0, 0.75, 0, 0, 1, 0, 0, NULL, 0, 0, 0, 900, 'completed', 900, 1, 0.25, 1, 0, 1798881768570);
INSERT INTO sprix_attempts VALUES ('4747d69e5b0f45717e5d8f75be6e1b87', 'letter', '9610e8c8088e4f09bbc626b2ca02b212', 1, 'draft', 1, 'ada', 'acme', 0, 0, 0, 0.8076923076923077, 1, 0, 0, 'ff77f897370b4ecab7fb081e33bd4046', 1, 1, 0, 900, NULL, NULL, NULL, NULL, 0, 0, 1798881768688);
INSERT INTO sprix_inbox VALUES ('memo', 'd330ab16a5124ed595331da9840861c5', 1798881768620, 0, 1798881768620, '{"kind":"verdict","by":null,"asked_ms":null,"attempt_id":"memo#1","text":null,"question":null,"score":0.25,"is_audit":true,"assignments":{},"total":0.0}');
INSERT INTO sprix_inbox VALUES ('letter', '9610e8c8088e4f09bbc626b2ca02b212', 1798881768721, 1, 1798881768721, '{"kind":"answer","by":"on-call","asked_ms":1798881768712,"attempt_id":"letter#1","text":"The landlord.","question":"To whom?","score":null,"is_audit":false,"assignments":{},"total":0.0}');
INSERT INTO sprix_journal VALUES ('sprix-sage-router/journal', 4, '618e16f6-fdb1-40e3-80e9-697b24831387');
INSERT INTO sprix_pools VALUES ('acme', 10, NULL);
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (1, 1, 'bb36ccaec71d11614c756ea88170078c8d5cbe12115fa02c3a62acdea57bf167', NULL, 1798881768496, '{"kind":"evidence","lessons":[{"agent_id":"ada","skill":"draft","claim":0.9,"score":0.5,"weight":1.0,"retry":false,"cost":null,"latency":null,"confidence":null,"task_id":null,"step":null,"spent":null,"size":null,"tags":[],"version":null,"tries":{},"is_revision":false}],"pair_scores":[],"example":null,"task_id":null,"decision_id":null,"propensity":null,"labels":{}}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (2, NULL, NULL, 'memo', 1798881768537, '{"kind":"trace","task_id":"memo","gist":{"trace":{"selected":{"mode":"self","switch_recommended":false,"feasible":true},"task":{"labels":{"tenant":"acme"}}}},"packed":"eLvGfYfQ7ZnLTsJAFEB/xXRtzNw7czt3loBx4SdojKFMYQUsTDQu/HdnWip9TKGFkigWNkBfycx9ncMBIFqn6+2ZTKQCTKTnVtplmkAiY0zmy66MZEOUlJU7P4Paw6xETJIFMIN7G9at7KQ1kNKoBZvYGKqiVOBgvQ5mSWNEpRgCKMRYxooISKDiFtiy7bildYFbcHvjbu+B60/A1Fcoohpo1LKwPvNMqcW471Asqz8mSANIYERNmgAV9eWn/C6oQbCKNbgtMuiffwSpQDGQRBdQyj015qERaxfWVcyyZdDKzxgCtkypwQT24UB7aZxd6Taw7zbQ0m12eRJKnYvgGGTL3sJj2ZOrpdfFv5+FoslsO/2cPM6mi48HWj3dR01aY5ukiyShpTAaCdMe9ObyYTPfZFVs4ZgpAHNjVRyr4lgVx6r4r6tii9GyPZ1W5FPm2cX7/N1xjBca/vpk63/MZM9m9ZqF01v00tF/7RK4TYEVQXmCBisuHUqFHdq8q7dkgT47SrNRmg0ozTzk5y/IRdV+QeQxmeaaOFdsGpZsGp2i05oNu+LTcotwnULN1pTaz+TQrb/XVhIEKYTYSCXRAJM5awIQd0z7eGTqOQMcmbg6+biT54CmyPO7Wfo4gMrDkMpjUflj9vfaPLiszcOyzavPK/7h5bnGLXXD930D0+FuYA=="}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (3, NULL, NULL, 'memo', 1798881768537, '{"kind":"decision","task_id":"memo","gist":{"run_id":"d330ab16a5124ed595331da9840861c5","at_ms":0.0,"labels":{"tenant":"acme"}},"packed":"eLvGfYfQ1ZjBbsMgDIZfZep5B2wwNse2Uw97hN2SkO2yLsdqmvbuhTRRSQKpKnWHKScEwoqx/5+Pnwx3XZ392B67FMS81qqqwVYEaFpPjrQGXzkxSiw0lIKaSgwqpPOrinIZNClcC6L2dd3nOEyRbgWSfA6Ter2LG/l1WCIhLQpEIHxOuAhPzECGkZU46xxNWSozORfC/u+dmqghgEG02hoiIIVGCrTly7zFPPIWPD+F7SNx/Qua+s3U05KNComNrecSjwljGNMa5xQxgAZBZOJYk3QvQF12QQYlxjKEI3IY499gKjACpDEUlAlRrTyasYaynnKWT0nrsuIRtOUSh8mcw4q/LFZP7AaudgMFuxn6JNc6f8Jj0Ke9AGR95Kn2hvqPl6HNdt/tvrev+11zOtDH28tmiWvi67apa3pXjpGwvQPf5uo43OZnD1s3w62/fJ0BGq/Uwg=="}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (4, NULL, NULL, 'memo', 1798881768537, '{"kind":"start","task_id":"memo","run_id":"d330ab16a5124ed595331da9840861c5","at_ms":0.0,"labels":{"tenant":"acme"},"pool":"acme","attempt_id":"memo#1","requirement":"draft","skill":"draft","agent_id":"ada","decision_id":"8dbecbb5f097252e","spent":0.0,"reserved":1.0,"estimate":{"agent_id":"ada","skill":"draft","share":1.0,"completed":false,"retry":false,"score":null,"claim":0.9,"trust":0.771547270896995,"confidence":null,"quality":0.771547270896995,"quoted_cost":1.0,"cost":1.0,"quoted_latency_ms":900.0,"latency_ms":900.0,"rescue":0.0,"remaining":1.0,"size":null,"tags":[],"version":null,"cost_rate":{"fixed":1.0},"latency_rate":{"fixed":900.0},"tries":{},"words":"ACoByAJCBcwF5gZD"}}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (5, NULL, NULL, 'memo', 1798881768564, '{"kind":"completed","task_id":"memo","run_id":"d330ab16a5124ed595331da9840861c5","at_ms":900.0,"labels":{"tenant":"acme"},"pool":"acme","attempt_id":"memo#1","requirement":"draft","skill":"draft","agent_id":"ada","decision_id":"8dbecbb5f097252e","ending":"completed","took_ms":900.0,"spent":0.75,"billed":true,"estimated":0.0,"weight":1.0,"step_score":1.0,"score":1.0,"cost":0.75,"accepted":true,"late":false}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (6, 2, '8ac89cee29e3274ea453f63566fbd1aedb792090f91bc5bc829d6526f44a5968', 'memo', 1798881768564, '{"kind":"evidence","lessons":[{"agent_id":"ada","skill":"draft","claim":0.9,"score":1.0,"weight":1.0,"retry":false,"cost":{"ratio":0.75,"weight":1.0,"amount":0.75,"rate":{"fixed":1.0}},"latency":{"ratio":1.0,"weight":1.0,"amount":900.0,"rate":{"fixed":900.0}},"confidence":null,"task_id":"memo","step":"draft","spent":0.75,"size":null,"tags":[],"version":null,"tries":{},"delivered":true,"is_revision":false,"words":"ACoByAJCBcwF5gZD"}],"pair_scores":[],"example":null,"task_id":"memo","decision_id":"8dbecbb5f097252e","propensity":1.0,"labels":{"tenant":"acme"},"run_id":"d330ab16a5124ed595331da9840861c5","attempt_id":"memo#1","step_weight":1.0}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (7, NULL, NULL, 'memo', 1798881768564, '{"kind":"done","task_id":"memo","run_id":"d330ab16a5124ed595331da9840861c5","at_ms":900.0,"labels":{"tenant":"acme"},"pool":"acme","spent":0.75,"billed":0.75,"elapsed_ms":900.0,"score":1.0}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (8, 3, 'ae52c4124638cdd16ba729edf661783a7fb1aea03c8fdc43bb657ed3bc43d3ec', 'memo', 1798881768564, '{"kind":"evidence","lessons":[],"pair_scores":[],"example":{"team":["ada"],"quality":1.2170686272316409,"weakest":1.2170686272316409,"retry":0.0,"forecast":0.771547270896995,"success":1.0,"teaches":false},"task_id":"memo","decision_id":"8dbecbb5f097252e","propensity":1.0,"labels":{"tenant":"acme"},"run_id":"d330ab16a5124ed595331da9840861c5"}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (9, 4, '97fc59d0fdebc6422b7d054f1902c6e24b7377615c86b645e9200fc1c4994002', 'memo', 1798881768616, '{"kind":"evidence","lessons":[{"agent_id":"ada","skill":"draft","claim":0.9,"score":0.25,"weight":1.0,"retry":false,"cost":null,"latency":null,"confidence":null,"task_id":"memo","step":"draft","spent":0.75,"size":null,"tags":[],"version":null,"tries":{},"is_revision":true,"former_score":1.0,"is_audit":true,"words":"ACoByAJCBcwF5gZD"}],"pair_scores":[],"example":null,"task_id":"memo","decision_id":"8dbecbb5f097252e","propensity":1.0,"labels":{"tenant":"acme"},"run_id":"d330ab16a5124ed595331da9840861c5","attempt_id":"memo#1"}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (10, 5, 'a5788eea7f23638eb76c78d712aa25241212dd9bf7e60547bbb10fc15d2d6a19', 'memo', 1798881768616, '{"kind":"evidence","lessons":[],"pair_scores":[],"example":{"team":["ada"],"quality":1.2170686272316409,"weakest":1.2170686272316409,"retry":0.0,"forecast":0.771547270896995,"success":0.25,"teaches":false,"former_success":1.0},"task_id":"memo","decision_id":"8dbecbb5f097252e","propensity":1.0,"labels":{"tenant":"acme"},"run_id":"d330ab16a5124ed595331da9840861c5"}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (11, NULL, NULL, 'memo', 1798881768616, '{"kind":"verdict","task_id":"memo","run_id":"d330ab16a5124ed595331da9840861c5","at_ms":900.0,"labels":{"tenant":"acme"},"pool":"acme","attempt_id":"memo#1","requirement":"draft","skill":"draft","agent_id":"ada","decision_id":"8dbecbb5f097252e","ending":"completed","took_ms":900.0,"spent":0.75,"billed":true,"estimated":0.0,"weight":1.0,"step_score":0.25,"score":0.25,"audit":true}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (12, NULL, NULL, 'letter', 1798881768680, '{"kind":"trace","task_id":"letter","gist":{"trace":{"selected":{"mode":"self","switch_recommended":false,"feasible":true},"task":{"labels":{"tenant":"acme"}}}},"packed":"eLvGfYfQ7ZlNb4IwGID/ysLZQ/v24327m7rssJ+wZVnETm96WLJlh/33tSDaQkFFTDYDB2IEipS+H89jBxC5qXYDXkhFMkFFuLDCrt5zngsN+WJ1KiXZFCcVCc93obabloSSjJA4KGRMaJSt+KRAhJuMcSp1tFw1xFAbENUe40AyLEqQICgcBkwLgNl2BFOwRzB3b5rcuVt4EPsXkPWTXmkNaGqbbh+UiEqQ1Hy3l0Excod5Ndn+VM4N1+F2Lmj5QRgSkVFECtyvQqaOohcQM6S0BiOZVqDl0Cy2W/0xj9mQyMozhqAyE1Si1GvpKETN06PCxMPC1AyjRJ3aRVMqwK4Ccrx4Dy0kV9w5TtouQnwXlU3n29n39Gk+W349qvXzQ9bkPCMRcm31UoClFVuewX0uXjaLTZH9lo62Ehg4ZtMxm47ZdMymYzbtkU1bHJo906JlPoReXAAsPh05eYXir8+3/stCL23Wb8X6+sheTzRu+xBv027VOu2h3qpLh9JvXa/v5s1cokKPom4UdQOKOuOWMPMbL93YYT7EMX/nqjpFAg8Cgaf6GLxmDY8UXikubtPh2ZrF2/cSJ1b82lRyhYiGIzIpXXvNL2sJXB+gDutRk45avTN7gmM92UlKsHdj0HSJ/gGqj8B57dEGkYuEqqkXiUV/Fv9dwwjXNYwQGsZ6R3PPJ1Hn4ya74SB/AfzkjIQ="}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (13, NULL, NULL, 'letter', 1798881768680, '{"kind":"decision","task_id":"letter","gist":{"run_id":"9610e8c8088e4f09bbc626b2ca02b212","at_ms":0.0,"labels":{"tenant":"acme"}},"packed":"eLvGfYfQ1ZixTgMxDIZfBXVmcJzYsce2iIFHYOslLQuiI0KIdye53kHSy11VqQxkiHSKZZ+c2H++fDa461fZU7aTzxLFlA3sJQiI7N0BtOsCI3cYdoAdGixRDQqJSgl92+WGmbpSuhjk7nc8vo6fJdQtYFJsgVLf8bKjuIxLlhyIF4PkASx7N8tPhLYcruap1urp2Ah4VrTj7OtKUqg6JFop3aDOEFicZzDCHwZLseX+LoXIJPYvKOurec6m1DSX7lyV3pMVx2aYXaFGadmMyc6mxqjhclxLWtkJeBFREiFMf+WBLrIXCqgQM6oDJmR3axgbTn8NZLFEspPFLbBMCylqbcuCEk3NK2UypTJNy6ghVEM1tQrsT0jO9Pswg3J95LprpwrJ16jVenvcfKyftpvw/kgvzw+rKeip89hx5GAxygHCFeB33lUHDjh7ErsYbvnN7BupMOCd"}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (14, NULL, NULL, 'letter', 1798881768680, '{"kind":"start","task_id":"letter","run_id":"9610e8c8088e4f09bbc626b2ca02b212","at_ms":0.0,"labels":{"tenant":"acme"},"pool":"acme","attempt_id":"letter#1","requirement":"draft","skill":"draft","agent_id":"ada","decision_id":"9472b6d6c32d8f0c","spent":0.0,"reserved":0.8076923076923077,"estimate":{"agent_id":"ada","skill":"draft","share":1.0,"completed":false,"retry":false,"score":null,"claim":0.9,"trust":0.5233333333333334,"confidence":null,"quality":0.5233333333333334,"quoted_cost":1.0,"cost":0.8076923076923077,"quoted_latency_ms":900.0,"latency_ms":900.0,"rescue":0.0,"remaining":1.0,"size":null,"tags":[],"version":null,"cost_rate":{"fixed":1.0},"latency_rate":{"fixed":900.0},"tries":{},"words":"ACoByAJCBcwF5gZD"}}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (15, NULL, NULL, 'letter', 1798881768697, '{"kind":"waiting","task_id":"letter","run_id":"9610e8c8088e4f09bbc626b2ca02b212","at_ms":100.0,"labels":{"tenant":"acme"},"pool":"acme","attempt_id":"letter#1","requirement":"draft","skill":"draft","agent_id":"ada","decision_id":"9472b6d6c32d8f0c","spent":0.0,"reserved":0.8076923076923077,"reason":"To whom?","code":"input","late":false}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (16, NULL, NULL, 'notice', 1798881768749, '{"kind":"trace","task_id":"notice","gist":{"trace":{"selected":{"mode":"self","switch_recommended":false,"feasible":true},"task":{"labels":{"tenant":"acme"}}}},"packed":"eLvGfYfQ7Zm7bsIwFEB/pcrcwa/re90NqDr0E1pVVcCELQyVWnXov9cOBOzEAQJBalEyRIg8TBzfxzkcAKJy7drr5YVUpBJUhLmVtljO+VxqMc+LUynJpjipSni+C7WHaUmCYoTEBSBjUqPqxCcQMtxUjFOpo5tVQwy1EbLeYxxIhkUJUkgKbyNMB4DZbgQDsUMwNzbd37khPIj9C8j6Sa+0FjR1TbcPSkSQpDTf7lVQjNxhXk+2P5Vzw3W49QUtfxOGRGSACIT7VcjgKHoJYoZAa2EU0yC0GprFtqs/5jEbEtnmjCGozASVKPVaDhSi9ulRYeJhYWqHUaJObaMpFWBXATlevYcOkqtGjpO2ixDfRWWT2Xr6PXmeTRdfT7B6eczanJcTFbKwkGMOAkzRg/tcvJR5WWW/haOtBAaO2XTMpmM2HbPpmE3PyKYdDs32tGiZD6FXFwD5pyMnr1D89fO1/7LSS+XqvVpfH9nbicZtF+Jd2q1ep2eot/rSofTbodd382YuUaFHUTeKugFFnXFLmPmNb9zYfj7kMX/nqjpFAk8EAg/OMXjtGh4pvI24uE2HZxsWb9dLnFjxG1PJARENR2RKufaaX9YSuD4A9utRk45avZ49wbGe7CQleHZj0HaJ/gHqj4LzxqMNIhcJoa0XiUV/Fv9dwyiuaxhFaBibHc0Dv486HzfZLQf5CyKLjLw="}');
INSERT INTO sprix_records OVERRIDING SYSTEM VALUE VALUES (17, NULL, NULL, 'notice', 1798881768749, '{"kind":"decision","task_id":"notice","gist":{"run_id":"6e0d0978c61f48a6b19e534c947b5055","at_ms":0.0,"labels":{"tenant":"acme"}},"packed":"eLvGfYfQ1Zi/TsMwEMZfBWVmOP85393YFjHwCGxpnMBQNWwIob47dpqATZxApTLgwVJkyxedfd/nn98L3PXl7Mc+3LDbFMVcCx6EuHGqs1y7vZIWjW3E0h4BMUU1SCwqJPRYR8EMqhQuBlH9+v4wfaZQt4JJvgRKg+LFhfw6Lhm0wMRKIwEYR3aRn1CbtNmcp0qj52PDQE60mXrKK0kgU0htOF1GywKB+WUGQ/3JYCE2396EEJHE/gVlnYrnbE5NS+mOVUmEhq1TY28TNwrDakp2nKqUKJe2S0krLgLEzILMqMNfEeCP7KUZhNE5LRYcamevDWPj6c+BzKdIdp5xDSyTxIpK27LiRPPpmTOp1JnmZVQwqrGaSgX2JySnhn1YQLkhcq7aoULiNara7Prt2+Zht21e7/Hp8a6ag17N3JnOY001apTuAvD7rqojBwxPYs/twVe/iLX6YBaTMYhx/RLOYCjK6vQB6rTlVg=="}');
INSERT INTO sprix_roster VALUES ('982c2f9e71df354525a6c3c60fe5f63cbf624b59fb9539e267f5ad935c619613', 'ada');
INSERT INTO sprix_roster VALUES ('e02eb0bdea48ccdb350ea2fcb434bd89b933ab87b0eba507fdffd84e92f0c216', 'bo');
INSERT INTO sprix_roster VALUES ('e79d3b7517284343cccc60fb276373bdfe98769664456f6f60e44bf40bc5d3e1', 'cy');
INSERT INTO sprix_runs VALUES ('a984ea1986914d7276ac87820ff206ed24f82ea10cf4cba099dbeab3388b8cc9', 7, 1, 1798881768564, '{"format":"sprix-sage-router/run","schema_version":4,"task":{"task_id":"memo","requirements":[{"name":"draft","weight":1.0,"minimum":0.0,"depends_on":[],"skill":"draft","permissions":[],"input_modes":[],"output_modes":[],"size":null,"tags":[],"words":"ACoByAJCBcwF5gZD"}],"value":1.0,"budget":null,"deadline_ms":null,"required_permissions":[],"risk_tolerance":0.5,"progress":0.0,"handoff_friction":0.25,"coordination_overhead":0.06,"context_transferability":0.7,"replan_friction":0.03,"labels":{"tenant":"acme"}},"options":{"stall_after_ms":null,"accept_score":null,"max_attempts":3,"retry_in_place":false,"stop_at_limits":false,"judge_cost":0.0,"has_pool":true,"has_approval":false},"plan":{"owner_id":"ada","mode":"self","assignments":{},"forecast":{"lessons":[],"pair_scores":[],"example":{"team":["ada"],"quality":1.2170686272316409,"weakest":1.2170686272316409,"retry":0.0,"forecast":0.771547270896995,"success":0.0,"teaches":false},"task_id":"memo","decision_id":"8dbecbb5f097252e","propensity":1.0,"labels":{"tenant":"acme"}},"taught":1.0,"current":null,"reserves":{}},"approval":{"stage":"none","decision":null,"total":0.0,"rejected":{}},"outbox":{"actions":[],"updates":{},"records":[],"unsettled":[],"logs_to_journal":true},"run_id":"d330ab16a5124ed595331da9840861c5","status":"done","code":null,"revision":7,"attempts":[{"attempt_id":"memo#1","requirement":"draft","agent_id":"ada","estimate":{"agent_id":"ada","skill":"draft","share":1.0,"completed":false,"retry":false,"score":null,"claim":0.9,"trust":0.771547270896995,"confidence":null,"quality":0.771547270896995,"quoted_cost":1.0,"cost":1.0,"quoted_latency_ms":900.0,"latency_ms":900.0,"rescue":0.0,"remaining":1.0,"size":null,"tags":[],"version":null,"cost_rate":{"fixed":1.0},"latency_rate":{"fixed":900.0},"tries":{},"words":"ACoByAJCBcwF5gZD"},"started_ms":0.0,"heard_ms":900.0,"decision_id":"8dbecbb5f097252e","propensity":1.0,"phase":"ended","ending":"completed","reason":null,"not_before_ms":null,"unchanged_ms":0.0,"has_stalled":false,"has_result":true,"is_timed":true,"output":"a memo","quality":1.0,"is_judged":true,"verdicts":1,"late_verdict":null,"is_audit":false,"resends":0,"fraction":1.0,"fraction_ms":0.0,"cost":0.75,"cost_fraction":1.0,"cost_ms":900.0,"reviewed_ms":0.0,"reviewed_pace":1.0,"is_trial":false,"checkpoint":null,"answer":null,"is_answered":false}],"began_ms":0.0,"now_ms":900.0,"retried_at":0,"bids":[],"roster_digest":"dd8b0f01f6b16279","has_news":true,"is_routine":true,"obstacle":null,"obstacle_code":null,"ends_with_period":false,"obstacle_agents":[],"halt":null,"cancel_reason":null,"inbox_cursor":0,"request":null,"saved_by":""}', '13e127993e77f30ff4999b5fcdcaef15ee6f4bbd0529146d9bcf33f90ec48873', 'ff77f897370b4ecab7fb081e33bd4046', 0, 0, 'memo', 'done', NULL, 1798881768549);
INSERT INTO sprix_runs VALUES ('4540c1847af8c9e12561652f15394bc7f91f549a92586ff8a6eddcebaf76d1ac', 7, 0, 1798881768697, '{"format":"sprix-sage-router/run","schema_version":4,"task":{"task_id":"letter","requirements":[{"name":"draft","weight":1.0,"minimum":0.0,"depends_on":[],"skill":"draft","permissions":[],"input_modes":[],"output_modes":[],"size":null,"tags":[],"words":"ACoByAJCBcwF5gZD"}],"value":1.0,"budget":null,"deadline_ms":null,"required_permissions":[],"risk_tolerance":0.5,"progress":0.0,"handoff_friction":0.25,"coordination_overhead":0.06,"context_transferability":0.7,"replan_friction":0.03,"labels":{"tenant":"acme"}},"options":{"stall_after_ms":null,"accept_score":null,"max_attempts":3,"retry_in_place":false,"stop_at_limits":false,"judge_cost":0.0,"has_pool":true,"has_approval":false},"plan":{"owner_id":"ada","mode":"self","assignments":{"draft":"ada"},"forecast":{"lessons":[],"pair_scores":[],"example":{"team":["ada"],"quality":0.09340117508840119,"weakest":0.09340117508840119,"retry":0.0,"forecast":0.5233333333333334,"success":0.0,"teaches":false},"task_id":"letter","decision_id":"9472b6d6c32d8f0c","propensity":1.0,"labels":{"tenant":"acme"}},"taught":null,"current":null,"reserves":{}},"approval":{"stage":"none","decision":null,"total":0.0,"rejected":{}},"outbox":{"actions":[],"updates":{},"records":[],"unsettled":[],"logs_to_journal":true},"run_id":"9610e8c8088e4f09bbc626b2ca02b212","status":"waiting","code":"input","revision":7,"attempts":[{"attempt_id":"letter#1","requirement":"draft","agent_id":"ada","estimate":{"agent_id":"ada","skill":"draft","share":1.0,"completed":false,"retry":false,"score":null,"claim":0.9,"trust":0.5233333333333334,"confidence":null,"quality":0.5233333333333334,"quoted_cost":1.0,"cost":0.8076923076923077,"quoted_latency_ms":900.0,"latency_ms":900.0,"rescue":0.0,"remaining":1.0,"size":null,"tags":[],"version":null,"cost_rate":{"fixed":1.0},"latency_rate":{"fixed":900.0},"tries":{},"words":"ACoByAJCBcwF5gZD"},"started_ms":0.0,"heard_ms":100.0,"decision_id":"9472b6d6c32d8f0c","propensity":1.0,"phase":"waiting","ending":null,"reason":"To whom?","not_before_ms":null,"unchanged_ms":0.0,"has_stalled":false,"has_result":false,"is_timed":false,"output":null,"quality":null,"is_judged":false,"verdicts":0,"late_verdict":null,"is_audit":false,"resends":0,"fraction":null,"fraction_ms":0.0,"cost":null,"cost_fraction":null,"cost_ms":0.0,"reviewed_ms":0.0,"reviewed_pace":1.0,"is_trial":false,"checkpoint":null,"answer":null,"is_answered":false}],"began_ms":0.0,"now_ms":100.0,"retried_at":0,"bids":[],"roster_digest":"dd8b0f01f6b16279","has_news":true,"is_routine":false,"obstacle":null,"obstacle_code":null,"ends_with_period":false,"obstacle_agents":[],"halt":null,"cancel_reason":null,"inbox_cursor":0,"request":null,"saved_by":""}', '499ba397e22fd9088965961c854cb3ea794ec4e54339e8e58a85fe14a34251ca', 'ff77f897370b4ecab7fb081e33bd4046', 0, 0, 'letter', 'waiting', 'input', 1798881768689);
INSERT INTO sprix_runs VALUES ('8cf14017030734ad620982d3d2d80caa8c2826ccb859d12ecfd2caa3222633a2', 3, 0, 1798881768750, '{"format":"sprix-sage-router/run","schema_version":4,"task":{"task_id":"notice","requirements":[{"name":"draft","weight":1.0,"minimum":0.0,"depends_on":[],"skill":"draft","permissions":[],"input_modes":[],"output_modes":[],"size":null,"tags":[],"words":"ACoByAJCBcwF5gZD"}],"value":1.0,"budget":null,"deadline_ms":null,"required_permissions":[],"risk_tolerance":0.5,"progress":0.0,"handoff_friction":0.25,"coordination_overhead":0.06,"context_transferability":0.7,"replan_friction":0.03,"labels":{"tenant":"acme"}},"options":{"stall_after_ms":null,"accept_score":null,"max_attempts":3,"retry_in_place":false,"stop_at_limits":false,"judge_cost":0.0,"has_pool":true,"has_approval":true},"plan":{"owner_id":null,"mode":null,"assignments":{},"forecast":null,"taught":null,"current":null,"reserves":{}},"approval":{"stage":"held","decision":{"mode":"self","agents":["ada"],"assignments":{"draft":"ada"},"topology":[],"utility":0.35408781257003674,"success_probability":0.5233333333333334,"coverage":0.5233333333333334,"cost":0.8076923076923077,"latency_ms":900.0,"risk":0.23833333333333329,"explanation":"SELF: ada takes the task. Success 52%, cost 0.808, 900 ms.","switch_recommended":false,"feasible":true,"constraint_violations":[],"diagnostics":{"discarded_work":0.0,"optimality_gap":0.0,"candidates":1.0,"partial_plans":0.0},"task_id":"notice","terms":{"value":0.5233333333333334,"cost":-0.07753846153846154,"latency":-0.1,"risk":-0.011916666666666666,"handoff":0.0,"coordination":0.0,"uncertainty":-0.007888958852233705,"exploration":0.0,"optimism":0.028098566294065264,"load":0.0,"wait":0.0,"fallback":0.0,"overrun":0.0},"propensity":1.0,"steps":{"draft":{"agent_id":"ada","skill":"draft","share":1.0,"completed":false,"retry":false,"score":null,"claim":0.9,"trust":0.5233333333333334,"confidence":null,"quality":0.5233333333333334,"quoted_cost":1.0,"cost":0.8076923076923077,"quoted_latency_ms":900.0,"latency_ms":900.0,"rescue":0.0,"remaining":1.0,"size":null,"tags":[],"version":null,"cost_rate":{"fixed":1.0},"latency_rate":{"fixed":900.0},"tries":{},"words":"ACoByAJCBcwF5gZD"}},"decision_id":"a88f3fd5a7a5259f","violations":[],"fallbacks":{},"labels":{"tenant":"acme"}},"total":0.8076923076923077,"rejected":{}},"outbox":{"actions":[],"updates":{},"records":[],"unsettled":[],"logs_to_journal":true},"run_id":"6e0d0978c61f48a6b19e534c947b5055","status":"waiting","code":"approval","revision":3,"attempts":[],"began_ms":0.0,"now_ms":0.0,"retried_at":0,"bids":[],"roster_digest":"dd8b0f01f6b16279","has_news":false,"is_routine":false,"obstacle":null,"obstacle_code":null,"ends_with_period":false,"obstacle_agents":[],"halt":null,"cancel_reason":null,"inbox_cursor":0,"request":null,"saved_by":""}', '7d1676bd5b0b4dbe283f666e9bc653793a6b452aefbb6c19b1eae37d05de25e8', 'ff77f897370b4ecab7fb081e33bd4046', 0, 0, 'notice', 'waiting', 'approval', 1798881768757);
INSERT INTO sprix_snapshots VALUES (0, '{"format":"sprix-sage-router/snapshot","schema_version":4,"roster":["ada","bo","cy"],"departed":[],"records":{},"results_seen":{},"success_model":{"bias":0.0,"quality":0.7,"weakest":0.3,"team_size":-0.03,"synergy":0.3,"retry":-0.5,"information":[20.0,60.0,60.0,200.0,10.0,0.5]},"scores_seen":{},"audits":{},"habit":{},"open_work":[],"last_tasks":[],"topics":{"topics":[],"started":0,"since_start":0,"last_text":null},"effects":{}}');
INSERT INTO sprix_spend VALUES ('acme', 0, 0.75, 0);
INSERT INTO sprix_workers VALUES ('ff77f897370b4ecab7fb081e33bd4046', 1798881808756, 0, 'app-1:31008');
SELECT pg_catalog.setval('sprix_records_id_seq', 17, true);
ALTER TABLE ONLY sprix_agents
    ADD CONSTRAINT sprix_agents_pkey PRIMARY KEY (key);
ALTER TABLE ONLY sprix_attempts
    ADD CONSTRAINT sprix_attempts_pkey PRIMARY KEY (key);
ALTER TABLE ONLY sprix_inbox
    ADD CONSTRAINT sprix_inbox_pkey PRIMARY KEY (task, run_id, number);
ALTER TABLE ONLY sprix_pools
    ADD CONSTRAINT sprix_pools_pkey PRIMARY KEY (pool);
ALTER TABLE ONLY sprix_records
    ADD CONSTRAINT sprix_records_pkey PRIMARY KEY (id);
ALTER TABLE ONLY sprix_roster
    ADD CONSTRAINT sprix_roster_pkey PRIMARY KEY (key);
ALTER TABLE ONLY sprix_run_changes
    ADD CONSTRAINT sprix_run_changes_pkey PRIMARY KEY (key, number);
ALTER TABLE ONLY sprix_runs
    ADD CONSTRAINT sprix_runs_pkey PRIMARY KEY (key);
ALTER TABLE ONLY sprix_snapshots
    ADD CONSTRAINT sprix_snapshots_pkey PRIMARY KEY ("position");
ALTER TABLE ONLY sprix_spend
    ADD CONSTRAINT sprix_spend_pkey PRIMARY KEY (pool, day);
ALTER TABLE ONLY sprix_waiters
    ADD CONSTRAINT sprix_waiters_pkey PRIMARY KEY (key);
ALTER TABLE ONLY sprix_workers
    ADD CONSTRAINT sprix_workers_pkey PRIMARY KEY (worker);
CREATE INDEX sprix_attempts_by_task ON sprix_attempts USING btree (task, number);
CREATE UNIQUE INDEX sprix_by_key ON sprix_records USING btree (key) WHERE (key IS NOT NULL);
CREATE UNIQUE INDEX sprix_by_position ON sprix_records USING btree ("position") WHERE ("position" IS NOT NULL);
CREATE INDEX sprix_by_task ON sprix_records USING btree (task, id) WHERE (task IS NOT NULL);
CREATE INDEX sprix_live_attempts ON sprix_attempts USING btree (worker) WHERE (is_live = 1);
CREATE INDEX sprix_open_commands ON sprix_inbox USING btree (written_ms) WHERE (is_open = 1);
CREATE INDEX sprix_unfinished ON sprix_runs USING btree (written_ms) WHERE (is_finished = 0);
