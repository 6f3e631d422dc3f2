BEGIN TRANSACTION;
CREATE TABLE boxwise_events (
	study VARCHAR(255) NOT NULL, 
	position INTEGER NOT NULL, 
	kind VARCHAR(32) NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (study, position)
);
INSERT INTO "boxwise_events" VALUES('default',0,'created','{"space":{"parameters":{"temperature":{"type":"Int","cheap":null,"when":null,"low":20,"high":100,"log":false,"step":5}}},"direction":"maximize"}');
INSERT INTO "boxwise_events" VALUES('default',1,'configured','{"seed":0,"budget":null,"in_seconds":false,"min_gain_per_cost":null,"cost_function":true,"cost_column":null,"replicates":false,"metric":"yield","fidelity":null,"cost_prior":null,"parts":{},"steps":null,"steps_function":false,"where_function":false,"purchases":null,"notes":{"lab":{"price":"1","price_column":null,"counts":true,"purchases":[],"limits":["purity >= 99"],"bounds":null,"same":[],"size":2,"suffix":".csv","chosen":[],"ignore":[]}}}');
INSERT INTO "boxwise_events" VALUES('default',2,'started','{"params":{"temperature":30},"row":null,"origin":"design","at":1798907493.3294299,"expected_cost":1.0,"overhead":0.008132318999969357,"memos":{},"owner":null,"expected_gain":null,"chance":null,"stop_signal":null,"lease":null,"steps":null,"until":null}');
INSERT INTO "boxwise_events" VALUES('default',3,'started','{"params":{"temperature":60},"row":null,"origin":"design","at":1798907493.3319602,"expected_cost":1.0,"overhead":0.002268402000026981,"memos":{},"owner":null,"expected_gain":null,"chance":null,"stop_signal":null,"lease":null,"steps":null,"until":null}');
INSERT INTO "boxwise_events" VALUES('default',4,'finished','{"number":0,"state":"complete","at":1798907494.0878649,"value":90.0,"cost":1.0,"cost_source":"known","charged":true,"error":null,"params":null,"row":null,"constraints":{"purity >= 99":19.0},"timed_out":false}');
INSERT INTO "boxwise_events" VALUES('default',5,'noted','{"number":0,"notes":{"purity":80.0}}');
INSERT INTO "boxwise_events" VALUES('default',6,'finished','{"number":1,"state":"complete","at":1798907494.08966,"value":70.0,"cost":1.0,"cost_source":"known","charged":true,"error":null,"params":null,"row":null,"constraints":{"purity >= 99":3.0},"timed_out":false}');
INSERT INTO "boxwise_events" VALUES('default',7,'noted','{"number":1,"notes":{"purity":96.0}}');
INSERT INTO "boxwise_events" VALUES('default',8,'configured','{"seed":0,"budget":null,"in_seconds":false,"min_gain_per_cost":null,"cost_function":true,"cost_column":null,"replicates":false,"metric":"yield","fidelity":null,"cost_prior":null,"parts":{},"steps":null,"steps_function":false,"where_function":false,"purchases":null,"notes":{"lab":{"price":"1","price_column":null,"counts":true,"purchases":[],"limits":["purity >= 95"],"bounds":null,"same":[],"size":2,"suffix":".csv","chosen":[],"ignore":[]}}}');
INSERT INTO "boxwise_events" VALUES('default',9,'finished','{"number":0,"state":"complete","at":1798907494.8740623,"value":90.0,"cost":1.0,"cost_source":"known","charged":true,"error":null,"params":null,"row":null,"constraints":{"purity >= 95":15.0},"timed_out":false}');
INSERT INTO "boxwise_events" VALUES('default',10,'finished','{"number":1,"state":"complete","at":1798907494.87461,"value":70.0,"cost":1.0,"cost_source":"known","charged":true,"error":null,"params":null,"row":null,"constraints":{"purity >= 95":-1.0},"timed_out":false}');
INSERT INTO "boxwise_events" VALUES('default',11,'started','{"params":{"temperature":80},"row":null,"origin":"design","at":1798907494.8847332,"expected_cost":1.0,"overhead":0.009157907000144405,"memos":{"feasibility":{"constraint purity >= 95":{"count":2,"theta":[-0.789451,-5.808527,2.658113]}}},"owner":null,"expected_gain":null,"chance":null,"stop_signal":null,"lease":null,"steps":null,"until":null}');
INSERT INTO "boxwise_events" VALUES('default',12,'started','{"params":{"temperature":45},"row":null,"origin":"design","at":1798907494.8876326,"expected_cost":1.0,"overhead":0.0026696949998950004,"memos":{},"owner":null,"expected_gain":null,"chance":null,"stop_signal":null,"lease":null,"steps":null,"until":null}');
INSERT INTO "boxwise_events" VALUES('default',13,'finished','{"number":2,"state":"complete","at":1798907495.6444292,"value":50.0,"cost":1.0,"cost_source":"known","charged":true,"error":null,"params":null,"row":null,"constraints":{"purity >= 95":-4.0},"timed_out":false}');
INSERT INTO "boxwise_events" VALUES('default',14,'noted','{"number":2,"notes":{"purity":99.0}}');
INSERT INTO "boxwise_events" VALUES('default',15,'finished','{"number":3,"state":"complete","at":1798907495.6461694,"value":95.0,"cost":1.0,"cost_source":"known","charged":true,"error":null,"params":null,"row":null,"constraints":{"purity >= 95":null},"timed_out":false}');
CREATE TABLE boxwise_format (
	version INTEGER NOT NULL, 
	PRIMARY KEY (version)
);
INSERT INTO "boxwise_format" VALUES(2);
CREATE TABLE boxwise_leases (
	study VARCHAR(255) NOT NULL, 
	number INTEGER NOT NULL, 
	renewed DOUBLE NOT NULL, 
	seconds DOUBLE NOT NULL, 
	PRIMARY KEY (study, number)
);
COMMIT;
