"""Made-up files in the shape of each tool's export."""

import pytest

import boxwise as bw

WANDB = """\
"Name","State","Notes","User","Tags","Created","Runtime","Sweep","act_bits","device","hidden","width","mem_mb","top","zeta"
"a-1","finished","-","","","2024-01-02T05:00:17.000Z","45","s","2","cuda","[64,32]","0.31","16","0.8","1"
"a-2","finished","-","","","2024-01-02T06:00:17.000Z","50","s","4","cuda","[64]","0.57","8","0.9","2"
"a-3","crashed","-","","","2024-01-02T07:00:17.000Z","5","s","4","cuda","[64]","0.11","8","0.99","1"
"a-4","running","-","","","2024-01-02T08:00:17.000Z","7","s","2","cuda","[64]","0.72","16","0.99","2"
"a-5","finished","-","","","2024-01-02T09:00:17.000Z","9","s","2","cuda","[64]","0.93","16","NaN","2"
"a-6","failed","-","","","2024-01-02T10:00:17.000Z","1","s","-","-","-","-","-","-","-"
"""
MLFLOW = """\
Start Time,Duration,Run ID,Name,Source Type,Source Name,User,Status,knob,lr,score,steps_taken,team
2024-01-02 12:00:00,2.5h,aa1,one,LOCAL,a.py,me,FINISHED,0.17,0.01,0.74,5,red
2024-01-02 15:00:00,44.5min,bb2,two,LOCAL,b.py,me,FINISHED,0.93,0.001,0.88,5,blue
2024-01-02 16:00:00,15ms,cc3,three,LOCAL,a.py,me,KILLED,0.41,0.1,0.95,2,red
2024-01-02 11:00:00,1.0d,dd4,parent,LOCAL,a.py,me,FINISHED,,,,,
"""
SEARCH_RUNS = """\
,run_id,experiment_id,status,artifact_uri,start_time,end_time,metrics.acc,metrics.cost,params.loss,params.C,tags.k
0,a,1,FINISHED,f:/a,2024-01-02 02:00:00.100000+00:00,2024-01-02 02:00:05.600000+00:00,0.9,3,hinge,,x
1,b,1,FINISHED,f:/b,2024-01-02 03:00:00+00:00,2024-01-02 03:01:00+00:00,0.7,4,log,2.5,y
2,c,1,RUNNING,f:/c,2024-01-02 04:00:00+00:00,,0.99,4,log,1.5,y
"""
RAY = """\
loss,timestamp,checkpoint_dir_name,done,training_iteration,trial_id,date,time_total_s,pid,config/net/k,config/lr,logdir
0.3,1700000000,,False,8,a_0,2024-01-02_05-00-17,16.5,11,3,0.1,a_0
0.1,1700000001,,True,2,a_1,2024-01-02_05-00-18,4.5,12,5,0.2,a_1
0.2,1700000002,,True,8,a_2,2024-01-02_05-00-19,17.5,13,5,0.3,a_2
"""
AX = """\
trial_index,arm_name,trial_status,generation_node,drag,lift,noise,x1,sweep
0,0_0,COMPLETED,Sobol,1.5,0.7,11.1,0.25,0.13
1,1_0,COMPLETED,Sobol,2.5,0.9,12.7,0.75,0.92
2,2_0,ABANDONED,MBM,,,,0.5,0.44
3,3_0,CANDIDATE,MBM,,,,0.1,0.61
"""
SAGEMAKER = """\
,batch,knob,TrainingJobName,TrainingJobStatus,FinalObjectiveValue,TrainingStartTime,TrainingEndTime,TrainingElapsedTimeSeconds
0,\"\"\"32\"\"\",6.0,j-1,Completed,0.87,2024-01-02 08:00:00+00:00,2024-01-02 08:01:00+00:00,60.0
1,\"\"\"64\"\"\",9.0,j-2,Stopped,0.99,2024-01-02 09:00:00+00:00,2024-01-02 09:00:30+00:00,30.0
2,\"\"\"64\"\"\",2.0,j-3,InProgress,,2024-01-02 10:00:00+00:00,,
"""
HYPEROPT = """\
,state,tid,spec,result,misc,exp_key,owner,version,book_time,refresh_time
0,2,0,,"{'loss': np.float64(0.5), 'status': 'ok'}","{'tid': 0, 'vals': {'kind': [np.int64(0)], 'x': [1.125]}}",,,0,2024-01-02 08:00:00,2024-01-02 08:00:02
1,2,1,,"{'loss': 0.25, 'status': 'ok'}","{'tid': 1, 'vals': {'kind': [1], 'x': []}}",,,0,2024-01-02 08:00:02,2024-01-02 08:00:05
2,2,2,,{'status': 'fail'},"{'tid': 2, 'vals': {'kind': [1], 'x': []}}",,,0,2024-01-02 08:00:05,2024-01-02 08:00:06
"""  # noqa: E501
WANDB_API = """\
,summary,config,name
0,"{'_runtime': 12.5, '_step': 9, 'acc': 0.5, 'grad': nan}","{'net': {'knob': 3}, 'tag': 'inf'}",a
1,"{'_runtime': 20, '_step': 9, 'acc': 0.75}","{'net': {'knob': 5}, 'tag': 'nan'}",b
"""
NEPTUNE = """\
sys/creation_time,sys/failed,sys/id,sys/running_time,sys/state,monitoring/cpu,parameters/knob,val/acc
2024-01-02 08:00:00+00:00,False,P-1,30.5,Inactive,51,1,0.5
2024-01-02 09:00:00+00:00,True,P-2,3.5,Inactive,52,2,0.9
2024-01-02 10:00:00+00:00,False,P-3,1.5,Active,53,3,0.9
"""
COMET = """\
experimentKey,experimentName,durationMillis,startTimeMillis,running,lr,val_loss
k1,one,1500,1700000000000,false,0.1,0.5
k2,two,2500,1700000009000,false,0.2,0.4
k3,three,500,1700000019000,true,0.3,0.1
"""
FLAML = """\
{"record_id": 0, "logged_metric": null, "trial_time": 0.5, "validation_loss": 0.1, "config": {"leaves": 4, "FLAML_sample_size": 100}, "learner": "lgbm", "sample_size": 100}
{"record_id": 1, "logged_metric": {"pred_time": 1e-05}, "trial_time": 1.125, "validation_loss": 0.3, "config": {"leaves": 9}, "learner": "lgbm", "sample_size": 800}
{"record_id": 2, "logged_metric": null, "trial_time": 2, "validation_loss": 0.2, "config": {"C": 1.125}, "learner": "lrl1", "sample_size": 800}
{"curr_best_record_id": 2}
"""  # noqa: E501
TENSORBOARD = "Trial ID,num_units,optimizer,Accuracy\nf3a,16.0,adam,0.8\n9bc,32.0,sgd,0.7\n"

CASES = {
    "wandb": (
        WANDB,
        {"maximize": "top"},
        {"act_bits": 4, "hidden": [64], "width": 0.57},
        [(0.8, 45), (0.9, 50), ("failed", 5), ("failed", 9)],
    ),
    "mlflow": (
        MLFLOW,
        {"maximize": "score"},
        {"knob": 0.93, "lr": 0.001},
        [(0.74, 9000), (0.88, 2670), ("lost", 0.015)],
    ),
    "search_runs": (SEARCH_RUNS, {"maximize": "acc"}, {"loss": "hinge"}, [(0.9, 5.5), (0.7, 60)]),
    "ray": (RAY, {"minimize": "loss"}, {"net/k": 5, "lr": 0.3}, [(0.3, 16.5), ("lost", 4.5), (0.2, 17.5)]),
    "ray, all complete": (
        RAY,
        {"minimize": "loss", "ignore": "training_iteration"},
        {"net/k": 5, "lr": 0.2},
        [(0.3, 16.5), (0.1, 4.5), (0.2, 17.5)],
    ),
    "ax": (
        AX,
        {"maximize": "lift", "ignore": "noise"},
        {"x1": 0.75, "sweep": 0.92},
        [(0.7, None), (0.9, None), ("lost", None)],
    ),
    "sagemaker": (SAGEMAKER, {"maximize": "auc"}, {"batch": 32, "knob": 6}, [(0.87, 60), ("lost", 30)]),
    "hyperopt": (HYPEROPT, {}, {"kind": 1}, [(0.5, 2), (0.25, 3), ("failed", 1)]),
    "flaml": (FLAML, {}, {"learner": "lrl1", "C": 1.125}, [("lost", 0.5), (0.3, 1.125), (0.2, 2)]),
    "json lines": (
        '{"net": {"depth": 2}, "acc": 0.5, "cost": 3}\r\n\r\n{"acc": 0.75, "net": {"depth": 4}}\r\n',
        {"maximize": "acc"},
        {"net.depth": 4},
        [(0.5, 3), (0.75, None)],
    ),
    "json": ('[\n {"depth": 2, "acc": 0.5},\n {"depth": 4}\n]', {"maximize": "acc"}, {"depth": 2}, [(0.5, None)]),
    "wandb api": (WANDB_API, {"maximize": "acc"}, {"net.knob": 5, "tag": "nan"}, [(0.5, 12.5), (0.75, 20)]),
    "neptune": (NEPTUNE, {"maximize": "val/acc"}, {"knob": 1}, [(0.5, 30.5), ("failed", 3.5)]),
    "comet": (COMET, {"minimize": "val_loss"}, {"lr": 0.2}, [(0.5, 1.5), (0.4, 2.5)]),
    "tensorboard": (
        TENSORBOARD,
        {"maximize": "accuracy"},
        {"num_units": 16, "optimizer": "adam"},
        [(0.8, None), (0.7, None)],
    ),
}


@pytest.mark.parametrize(("text", "options", "best", "results"), CASES.values(), ids=CASES)
def test_an_export_gives_its_settings_results_states_and_costs(text, options, best, results, tmp_path):
    (path := tmp_path / "runs.csv").write_text(text)
    study = bw.import_trials(path, **options).study
    assert repr(study.best.params) == repr(best)
    assert [(trial.state if trial.value is None else trial.value, trial.cost) for trial in study.trials] == results
    assert bw.import_trials(path, study, ignore=options.get("ignore", ())).added == []


def test_a_column_between_axs_metrics_and_parameters_needs_a_decision(tmp_path):
    (path := tmp_path / "runs.csv").write_text(AX.replace(",,,,", ",1,1,15.2,"))
    with pytest.raises(bw.InputError, match=r"ran: 'noise' has 3 different numbers in 3 rows \(.*\)\. Leave"):
        bw.import_trials(path, maximize="lift")


def test_a_logged_metric_is_a_limited_outcome_or_a_second_objective(tmp_path):
    (path := tmp_path / "runs.csv").write_text(SEARCH_RUNS)
    study = bw.import_trials(path, maximize="metrics.acc", minimize="cost").study
    assert [(trial.values, trial.cost) for trial in study.best_trials] == [({"acc": 0.9, "cost": 3}, 5.5)]
    limited = bw.Study(study.history.space, direction="maximize", metric="acc", constraints="cost>=4")
    assert bw.import_trials(path, limited).study.best.value == 0.7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SEARCH_RUNS.replace("2024-01-02 03:00:00+00:00", "02/01/2024 03:00"), "row 3, column 'start_time'"),
        (WANDB_API.replace("0.75}", "0.75"), "row 3, column 'summary'.*is not a dict"),
        ('{"lr": 1, "acc": 2}\n{"lr": 2, "ac', "after row 1: give a JSON list"),
        (HYPEROPT, "no column 'acc', and its 'result.loss' is to minimize"),
        (FLAML, "no column 'acc', and its 'validation_loss' is to minimize"),
        ("lr,acc,cost\n1,2,5min\n2,3,7\n", "'7' has no unit, but other rows do"),
    ],
)
def test_what_would_be_misread_is_refused(text, message, tmp_path):
    (path := tmp_path / "runs.csv").write_text(text)
    with pytest.raises(bw.InputError, match=message):
        bw.import_trials(path, maximize="acc")


def test_a_changed_header_or_order_is_not_misread(tmp_path):
    header, rows = SAGEMAKER.split("\n", 1)
    (path := tmp_path / "runs.csv").write_text(f"{header.upper()}\n{rows}")
    assert list(bw.import_trials(path, maximize="auc").study.best.params) == ["BATCH", "KNOB"]
    path.write_text("\n".join(",".join(line.split(",")[::-1]) for line in MLFLOW.splitlines()))
    with pytest.raises(bw.InputError, match="'knob' has 3 different numbers"):
        bw.import_trials(path, maximize="score")


def test_the_users_columns_may_be_named_like_the_trackers(tmp_path):
    (path := tmp_path / "runs.csv").write_text(
        WANDB.replace("act_bits", "group").replace("zeta", "_runtime").replace("device", "hat")
    )
    best = bw.import_trials(path, maximize="top", cost="Runtime").study.best
    assert (best.params["group"], best.cost) == (4, 50)


def test_a_missing_state_column_is_pointed_out(tmp_path):
    (path := tmp_path / "runs.csv").write_text(WANDB_API)
    assert "no state column" in str(bw.import_trials(path, maximize="acc"))
    path.write_text(WANDB)
    assert "no state column" not in str(bw.import_trials(path, maximize="top"))


def test_a_warm_start_says_whose_options_would_read_a_sheet(tmp_path):
    (path := tmp_path / "runs.csv").write_text("x,acc\n0.5,1\n,2\n")
    with pytest.raises(bw.InputError, match="import the file"):
        bw.Study({"x": bw.Float(0, 1)}, metric="acc", warm_start=[path])


def test_a_rounded_copy_in_another_unit_is_no_second_parameter(tmp_path):
    (path := tmp_path / "runs.csv").write_text("T (s),T (min),y\n90,1,1\n90,2,2\n600,10,3\n600,10,4\n50,1,5\n")
    assert list(bw.import_trials(path, maximize="y").study.best.params) == ["T (s)"]


def test_a_run_name_among_the_settings_is_left_out_and_a_seed_is_pointed_out(tmp_path):
    (path := tmp_path / "runs.csv").write_text(WANDB.replace("act_bits", "a_run_name").replace("width", "seed"))
    imported = bw.import_trials(path, maximize="top")
    assert list(imported.study.best.params) == ["hidden", "seed"]
    assert "with ignore='seed', its runs would count as replicates" in str(imported)


@pytest.mark.parametrize("text", ['// runs\n{"x": 1, "acc": 2}', "[]", "[1, 2]", '{"x": {"0": 1}}\n7', ""])
def test_a_json_file_without_records_is_not_read_as_csv(text, tmp_path):
    (path := tmp_path / "runs.json").write_text(text)
    with pytest.raises(bw.InputError, match=r"give a JSON list of objects|is empty"):
        bw.import_trials(path, maximize="acc")
