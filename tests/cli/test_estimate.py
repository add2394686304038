import csv
import io
import json

import pytest
from typer.testing import CliRunner

from plimsoll.cli.main import app
from plimsoll.errors import PlimsollError
from tests.sizing.model_configs import LLAMA_8B, MINI_LM

HEADER = "config,gpu,tp,weight_dtype,gpu_memory_utilization,input_tokens,output_tokens,load_kind,load"
ROW = "llama.json,H100-SXM,1,,0.85,1024,256,rate,2.5"


def run(*args):
    return CliRunner().invoke(app, ["estimate", *map(str, args)], catch_exceptions=False)


def as_json(*args):
    return json.loads(run(*args, "-o", "json").stdout)


@pytest.fixture
def answers(tmp_path):
    """The pred_ columns for a table's text or bytes."""
    (tmp_path / "llama.json").write_text(json.dumps(LLAMA_8B))

    def answer(content):
        table = tmp_path / "cases.csv"
        table.write_bytes(content if isinstance(content, bytes) else content.encode())
        result = run("--cases", table)
        assert result.exit_code == 0
        rows = csv.DictReader(io.StringIO(result.stdout))
        return [{name: value for name, value in row.items() if name.startswith("pred_")} for row in rows]

    return answer


def test_llama_2_70b_in_fp8_carries_32_long_requests_on_one_h200_and_not_on_one_h100():
    question = ["meta-llama/Llama-2-70b-hf", "--weights", "fp8", "--concurrency", 32]
    question += ["--input-tokens", 3840, "--output-tokens", 256]
    h100, h200 = (as_json(*question, "--gpu", gpu)["capacity"] for gpu in ("h100", "h200"))
    assert (h200["coversLoad"], h200["limitedBy"]) == (True, "kv_cache")
    assert not h100["coversLoad"]


def test_the_report_fits_100_columns_and_says_how_far_to_trust_it():
    result = run("Qwen/Qwen3-32B", "--gpu", "l40s", "--tp", 4, "--rate", 0.3, "--tpot", "80ms")
    words = " ".join(result.stdout.split())
    assert result.exit_code == 0
    assert max(map(len, result.stdout.splitlines())) <= 100
    assert "limited by the TPOT target" in words
    assert "Speed is extrapolated (few measured runs on L40S" in words


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["meta-llama/Llama-3.1-70B"], "weights and overheads need"),
        (["Qwen/Qwen3-8B", "--tp", "3"], "heads"),
        (["meta-llama/Llama-3.1-70B", "--tp", "2", "--max-context", "128K"], "--max-context"),
    ],
)
def test_a_replica_that_would_not_start_exits_with_1_and_no_speed(args, cause):
    assert run(*args, "--gpu", "h100").exit_code == 1
    found = as_json(*args, "--gpu", "h100")
    assert cause in found["problem"]
    assert found["predicted"] is None


def test_options_win_over_engine_arguments():
    flags = "-tp 4 --max-num-seqs 32 --max-model-len 9000"
    found = as_json("Qwen/Qwen3-8B", "--gpu", "h100", "--tp", 2, "--engine-args", flags)
    assert (found["tensorParallel"], found["maxNumSeqs"], found["maxContext"]) == (2, 32, 9000)


def test_an_embedding_config_file_has_no_output_figures(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(MINI_LM))
    report = run(tmp_path / "config.json", "--gpu", "l4", "--rate", 50).stdout
    assert "Input tokens/s" in report
    assert "TPOT" not in report


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "give a MODEL and --gpu"),
        (["--gpu", "h900"], "unknown GPU"),
        (["--gpu", "h100", "--ttft", "500"], "--ttft: '500' is not a duration"),
        (["--gpu", "h100", "--tp", "0"], "--tp: '0' is not a count"),
        (["--gpu", "h100", "--rate", "nan"], "--rate is nan"),
        (["--gpu", "h100", "--rate", "1", "--concurrency", "2"], "give one of them"),
        (["--gpu", "h100", "--kv-cache", "int4"], "use bf16 or fp8"),
        (["--gpu", "h100", "--max-context", "1000"], "raise --max-context"),
        (["--cases", "cases.csv"], "leave out MODEL"),
    ],
)
def test_a_bad_question_names_the_option(args, message):
    with pytest.raises(PlimsollError, match=message):
        run("Qwen/Qwen3-8B", *args)


def test_a_row_without_a_load_gets_memory_only(answers):
    [found] = answers("config,gpu,max_model_len\nllama.json,h100,8192\n")
    assert found["pred_outcome"] == "started"
    assert float(found["pred_weights_gib"]) == pytest.approx(15.0, abs=0.1)
    assert found["pred_tpot_mean_ms"] == found["pred_error"] == ""


def test_weight_dtype_wins_over_the_config(answers):
    native, fp8 = answers(f"{HEADER}\n{ROW}\n{ROW.replace(',,', ',fp8,')}\n")
    assert float(fp8["pred_weights_gib"]) < 0.6 * float(native["pred_weights_gib"])
    assert float(fp8["pred_tpot_mean_ms"]) < float(native["pred_tpot_mean_ms"])


def test_load_and_throughput_are_for_all_replicas_together(answers):
    header = "config,gpu,replicas,input_tokens,output_tokens,load_kind,load\n"
    one, two = answers(
        header + "llama.json,h100,1,500,100,concurrency,8\nllama.json,h100,2,500,100,concurrency,16"
    )
    assert one["pred_tpot_mean_ms"] == two["pred_tpot_mean_ms"]
    assert float(two["pred_output_tokens_per_s"]) == pytest.approx(
        2 * float(one["pred_output_tokens_per_s"]), 1e-4
    )


@pytest.mark.parametrize(
    "saved",
    [
        f"\ufeff{HEADER}\r\n{ROW}\r\n",
        f"{HEADER}\n{ROW}\n".replace(",", ";").replace("0.85", "0,85").replace("2.5", "2,5"),
        f"{HEADER}\n{ROW}\n".replace(",", "\t").encode("utf-16"),
        f"sep=,\nOur plans,,\n\n{HEADER.upper().replace('_', ' ')},,\n,,,\n{ROW},,\n\n",
        f"{HEADER}\n{ROW}".replace(",", ", "),
        f"{HEADER.replace(',', ';')}\nllama.json;h100;1;;0,85;1.024;256;rate;2,500\n",
        f'{HEADER}\nllama.json,h100,1.0,N/A,85%,"1,024",256,Rate,2.50\n',
        f"{HEADER},pred_error\n{ROW},from an earlier run\n",
    ],
)
def test_a_table_saved_another_way_gives_the_same_answer(answers, saved):
    clean = answers(f"{HEADER}\n{ROW}\n")
    assert clean[0]["pred_tpot_mean_ms"]
    assert answers(saved) == clean


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (ROW.replace("llama", "absent"), "line 2, column config: cannot read"),
        (ROW.replace("H100-SXM", "H900"), "line 2, column gpu: unknown GPU"),
        (ROW.replace(",1,", ",1.5,"), "line 2, column tp"),
        (ROW.replace("0.85", "85"), "line 2, column gpu_memory_utilization"),
        (ROW.replace("1024", "many"), "line 2, column input_tokens"),
        (ROW.replace("rate", "qps"), "column load_kind: 'qps' is not concurrency, rate (evenly"),
        (ROW.replace("rate", ""), "column load_kind: an empty cell is not"),
        (ROW.replace("2.5", "-2"), "line 2, column load"),
        (ROW.replace("1024", "1,024"), "line 2 has more cells than the header"),
        (ROW.replace("0.85", "0.1"), "its weights do not fit"),
    ],
)
def test_a_bad_row_gets_an_error_and_the_others_an_answer(answers, row, message):
    bad, good = answers(f"{HEADER}\n{row}\n{ROW}\n")
    assert message in bad["pred_error"]
    assert not bad["pred_tpot_mean_ms"]
    assert good["pred_tpot_mean_ms"]


def test_random_arrivals_have_longer_tails_than_even_ones(answers):
    header = "config,gpu,input_tokens,output_tokens,spread_percent,load,load_kind\n"
    row = "llama.json,h100,2000,200,10,6"
    even, random = answers(f"{header}{row},rate\n{row},Poisson\n")
    assert float(random["pred_ttft_p99_ms"]) > 1.5 * float(even["pred_ttft_p99_ms"])
    for figure in ("ttft", "tpot", "e2el"):
        p50, p90, p99 = (float(random[f"pred_{figure}_p{each}_ms"]) for each in (50, 90, 99))
        assert p50 < p90 < p99
    assert answers(f"{header.replace(',load_kind', '')}{row}\n") == [random]


def test_a_shared_prefix_shortens_the_prefill_unless_prefix_caching_is_off(answers):
    header = "config,gpu,input_tokens,output_tokens,load_kind,load,shared_prefix_percent,engine_args\n"
    cells = ("", "0", "75%", "75,--no-enable-prefix-caching", "101", "-5")
    rows = "".join(f"llama.json,h100,8000,100,concurrency,1,{each}\n" for each in cells)
    empty, none, shared, uncached, too_much, negative = answers(header + rows)
    assert empty == none
    assert float(shared["pred_ttft_mean_ms"]) < 0.5 * float(none["pred_ttft_mean_ms"])
    assert uncached["pred_ttft_mean_ms"] == none["pred_ttft_mean_ms"]
    assert "column shared_prefix_percent: 101 is more than the whole prompt" in too_much["pred_error"]
    assert "column shared_prefix_percent: '-5' is not a number of 0 or more" in negative["pred_error"]


def test_a_number_with_two_readings_is_not_guessed(answers):
    [found] = answers(f"{HEADER.replace(',', ';')}\nllama.json;h100;1;;;1.024;256;concurrency;8\n")
    assert "column input_tokens: '1.024' may be thousands or a fraction" in found["pred_error"]


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "no header line"), ("config,gpu,tp,tp\n", "tp appears twice"), ('config,gpu\n"a,b\n', "line 2")],
)
def test_a_file_that_is_no_table_of_cases_is_refused(answers, content, message):
    with pytest.raises(PlimsollError, match=message):
        answers(content)


def test_a_replica_across_nodes_is_slower_on_a_slow_network_and_says_that_nothing_backs_it():
    question = ["deepseek-ai/DeepSeek-R1", "--gpu", "h100", "--tp", 8, "--pp", 2, "--nodes", 2]
    slow, fast = (as_json(*question, "--network-gbit", gbit)["predicted"] for gbit in (1, 400))
    assert slow["ttftMeanMs"] > fast["ttftMeanMs"]
    words = " ".join(run(*question).stdout.split())
    assert "16 H100-SXM GPUs in 2 nodes" in words
    assert "multi-node memory estimates are not checked" in words


def test_a_slice_is_a_gpu():
    found = as_json("Qwen/Qwen3-0.6B", "--gpu", "h100-mig-1g.10gb")
    assert (found["problem"], found["warnings"], found["memory"]["totalGiB"]) == (None, [], 9.75)
    assert found["maxNumSeqs"] >= 32
    assert "larger slice" in as_json("Qwen/Qwen3-8B", "--gpu", "h100-mig-1g.10gb")["problem"]
