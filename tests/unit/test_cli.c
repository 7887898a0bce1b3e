// The `tm` command's text, JSON and exit statuses.
#include <fcntl.h>
#include <math.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cjson/cJSON.h>

#include "fixtures/mock.h"
#include "support.h"

static const char *out, *err; // of the last run

static int spawn(const char *output, const char *const *words) {
    posix_spawn_file_actions_t actions;
    assert_int_equal(posix_spawn_file_actions_init(&actions), 0);
    assert_int_equal(posix_spawn_file_actions_addopen(&actions, 1, output, O_WRONLY | O_CREAT | O_TRUNC, 0600),
                     0);
    assert_int_equal(posix_spawn_file_actions_addopen(&actions, 2, "err", O_WRONLY | O_CREAT | O_TRUNC, 0600),
                     0);
    pid_t child;
    int status;
    assert_int_equal(posix_spawn(&child, words[0], &actions, NULL, (char *const *)words, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    posix_spawn_file_actions_destroy(&actions);
    out = read_file(output).data;
    err = read_file("err").data;
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}
#define RUN(...) spawn("out", (const char *[]){__VA_ARGS__, NULL})
#define TM(...) RUN(TM_COMMAND, __VA_ARGS__)

// Follows a path such as "backends/0/name" in the last output, which must be one JSON document and no more.
static const cJSON *json(const char *path) {
    static cJSON *document;
    cJSON_Delete(document);
    const cJSON *item = document = cJSON_ParseWithOpts(out, NULL, true);
    for (char *rest = text("%s", path), *step; item && (step = strsep(&rest, "/"));)
        item = cJSON_IsArray(item) ? cJSON_GetArrayItem(item, (int)strtol(step, NULL, 10))
                                   : cJSON_GetObjectItem(item, step);
    if (!item) fail_msg("there is no %s in %s", path, out);
    return item;
}
#define assert_json_text(path, expected) assert_string_equal(cJSON_GetStringValue(json(path)), expected)
#define assert_json_near(path, expected)                                                                       \
    assert_true(fabs(cJSON_GetNumberValue(json(path)) / (expected)-1) < 1e-6)

static void search(const char *folder) {
    assert_int_equal(setenv("TM_BACKEND_PATH", sandbox_path(folder), 1), 0);
}

TEST(help_and_version) {
    assert_int_equal(TM("--help"), 0);
    assert_contains(out, "conform [BACKEND]");
    assert_int_equal(TM("--version"), 0);
    assert_string_equal(out, text("tm %s (ABI %d.%d)\n", TM_VERSION, TM_ABI_MAJOR, TM_ABI_MINOR));
    assert_int_equal(TM("--version", "--json"), 0);
    assert_json_text("version", TM_VERSION);
}

TEST(wrong_command_lines) {
    const char *const lines[][5] = {
        {"a command is needed"},
        {"unknown command \"frob\"", "frob"},
        {"--frob", "list", "--frob"},
        {"unexpected argument \"cpu\"", "list", "cpu"},
        {"unexpected argument \"b\"", "bench", "a", "b"},
        {"list takes no --filter", "list", "--filter=x"},
        {"bench takes no --seed", "bench", "--seed=1"},
        {"list takes no --model", "list", "--model"},
        {"--model takes no --filter", "bench", "--model", "--filter=x"},
        {"--model takes no --sweep", "bench", "--model", "--sweep"},
        {"need --model", "bench", "--rows=2"},
        {"--rows takes a whole number from 1", "bench", "--model", "--rows=0"},
        {"list takes no --scale-rule", "list", "--scale-rule=ceil"},
        {"needs a type and at least one value", "cast", "f16"},
        {"unknown type \"f17\"", "cast", "f17", "1"},
        {"q4_0 is neither", "cast", "q4_0", "1"},
        {"\"1,5\" is not a decimal number", "cast", "f16", "1", "1,5"},
        {"\"-0x1\" is not a decimal number", "cast", "f16", "-0x1"},
        {"\"0x1p3\" is not a code", "cast", "f16", "0x1p3"},
        {"does not fit the 4 bits of e2m1", "cast", "e2m1", "0x10"},
        {"does not fit 64 bits", "cast", "u64", "0x10000000000000000"},
        {"unknown scale rule \"up\"", "cast", "mxfp4", "1", "--scale-rule=up"},
        {"takes no --scale-rule", "cast", "e2m1", "1", "--scale-rule=ceil"},
        {"not a whole number", "conform", "--seed=-1"},
        {"not a whole number", "conform", "--seed=18446744073709551616"},
    };
    for (size_t i = 0; i < COUNT(lines); i++) {
        assert_int_equal(TM(lines[i][1], lines[i][2], lines[i][3], lines[i][4]), 2);
        assert_contains(err, lines[i][0]);
        assert_string_equal(out, "");
    }
}

TEST(output_that_cannot_be_written_is_a_failure) {
    assert_int_equal(spawn("/dev/full", (const char *[]){TM_COMMAND, "list", NULL}), 1);
    assert_contains(err, "cannot write the output");
}

TEST(list) {
    const char *good = install_mock("a", "good"), *old = install_mock("a", "major2");
    install_mock("a", "nodriver");
    search("a");
    assert_int_equal(TM("list"), 0);
    assert_contains(out, text("good 9.8.7, ABI 1.0, %s\n  good:0  Mock, 3.0 GiB, PCI 0000:c1:00.0, UUID "
                              "ab010203-0405-0607-0809-0a0b0c0d0e00\n",
                              good));
    assert_contains(out, "no devices: libmock.so.1 is not installed");
    assert_contains(out, text("rejected %s\n  it has ABI major version 2", old));
    assert_contains(out, "\n  cpu:0  ");
    assert_contains(out, "default: good:1");

    assert_int_equal(TM("list", "--json"), 0);
    assert_json_text("backends/0/devices/1/selector", "good:1");
    assert_json_near("backends/0/devices/1/memory_bytes", 3.0 * (1 << 30));
    assert_json_text("backends/1/error", "libmock.so.1 is not installed");
    assert_json_text("rejected/0/path", old);
    assert_json_text("rejected/0/status", "version mismatch");
    assert_json_text("default", "good:1");
}

TEST(list_fails_without_a_default) {
    assert_int_equal(setenv("TM_BACKEND", "absent", 1), 0);
    assert_int_equal(TM("list"), 1);
    assert_contains(out, "no default: TM_BACKEND=absent");
    assert_int_equal(TM("--json", "list"), 1);
    assert_true(cJSON_IsNull(json("default")));
}

#define BAD "\xef\xbf\xbd"
TEST(json_is_utf8_whatever_the_file_names) {
    // Good text, then a stray byte, an overlong form, a surrogate, a code past U+10FFFF and a cut sequence.
    write_file(
        "a/libtm_backend_\"\n\xc3\xa9\xf0\x9f\x99\x82 \xff \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82.so",
        "", 0);
    search("a");
    assert_int_equal(TM("list", "--json"), 0);
    assert_json_text("rejected/0/path",
                     sandbox_path("a/libtm_backend_\"\n\xc3\xa9\xf0\x9f\x99\x82 " BAD " " BAD BAD
                                  " " BAD BAD BAD " " BAD BAD BAD BAD " " BAD BAD ".so"));
}

TEST(conform_runs_the_suite_beside_it) {
    const char *moved = copy_file(TM_COMMAND, "prefix/bin/tm"), *good = install_mock("a", "good");
    const char *library = text("LD_LIBRARY_PATH=%s", LIBTM_FOLDER);
    search("a");
    assert_int_equal(RUN("/usr/bin/env", library, moved, "conform"), 1);
    assert_contains(err, "the conformance suite is not at");

    const char *echo = "#!/bin/sh\nprintf '[%s]' \"$@\"\nexit $(($# > 1))\n";
    write_file("prefix/bin/" CONFORMANCE_FROM_BIN, echo, strlen(echo));
    assert_int_equal(RUN("/usr/bin/env", library, moved, "conform"), 0);
    assert_string_equal(out, text("[%s:1]", good));
    assert_int_equal(
        RUN("/usr/bin/env", library, moved, "conform", "good:0", "--seed=7", "--filter", "a b*", "--json"), 1);
    assert_string_equal(out, text("[--json][--filter][a b*][--seed][7][%s:0]", good));
    assert_int_equal(RUN("/usr/bin/env", library, moved, "conform", "absent", "--json"), 1);
    assert_contains(err, "no backend named \"absent\"");
    assert_json_text("status", "not found");
}

// The mock's clock is exact, so every figure can be worked out.
TEST(bench_arithmetic) {
    const char *good = install_mock("a", "good");
    const double bytes = 3.0 * 2048 * 4096 * 4, limit = 2 * MOCK_COPY_BYTES_PER_SECOND;
    assert_int_equal(TM("bench", good, "--filter=binary/*", "--json"), 0);
    assert_int_equal(cJSON_GetArraySize(json("cases")), 2);
    assert_json_near("limits/bytes_per_second", limit);
    assert_json_text("cases/1/name", "binary/add/2048");
    assert_json_near("cases/1/seconds", MOCK_OP_SECONDS);
    assert_json_near("cases/1/bytes_per_second", bytes / MOCK_OP_SECONDS);
    assert_json_near("cases/1/share_of_limit", bytes / MOCK_OP_SECONDS / limit);
    assert_true(cJSON_IsNull(json("cases/1/flops_per_second")));
    assert_int_equal(TM("bench", good, "--filter=binary/add/2048"), 0);
    assert_contains(out, "1000.0     100.7         -   50% memory\n");
}

TEST(bench_declined_and_failed) {
    assert_int_equal(TM("bench", install_mock("a", "declines"), "--filter=*"), 0);
    assert_contains(out, "matmul/q6_K/4096x14336/512                   declined: the mock would rather not\n");
    assert_null(strstr(out, "failed")); // libtm would have refused a case that breaks the ABI
    assert_int_equal(TM("bench", install_mock("a", "faulty"), "--filter=rope/*", "--json"), 1);
    assert_json_text("cases/1/result", "failed");
    assert_json_text("cases/1/reason", "the mock fell over");
    assert_int_equal(TM("bench", "--filter=nothing"), 1);
    assert_contains(err, "no case matches \"nothing\"");
}

// Every op takes the mock the same time, so the smallest is the furthest from the limit.
TEST(bench_sweep) {
    assert_int_equal(
        TM("bench", install_mock("a", "good"), "--sweep", "--filter=binary/*/@(tiny|usual|awkward)", "--json"),
        0);
    assert_int_equal(cJSON_GetArraySize(json("cases")), 3);
    assert_json_text("cases/0/name", "binary/add/4/tiny");
    assert_json_text("cases/1/name", "binary/add/2047/awkward");
    assert_json_near("cases/1/times_usual", 1);
    assert_json_text("cases/2/name", "binary/add/2048/usual");
    // Each result is also shown as it comes, so not in that order.
    assert_non_null(strstr(strstr(err, "binary/add/2048/usual"), "binary/add/2047/awkward"));
    assert_int_equal(TM("bench", install_mock("a", "declines"), "--sweep"), 0);
    assert_contains(out, "/large ");
    setenv("TM_VALIDATE", "1", 1); // so that libtm holds the operands to their buffers
    const int status = TM("bench", install_mock("a", "good"), "--sweep", "--filter=expert_matmul/*/1/tiny");
    unsetenv("TM_VALIDATE");
    assert_int_equal(status, 0);
}

TEST(bench_counts_planes_and_passes) {
    const double elements = 8192.0 * 8192;
    assert_int_equal(TM("bench", install_mock("a", "good"), "--filter=quantize/@(mx|nv)fp4", "--json"), 0);
    assert_json_near("cases/0/bytes_per_second", elements * (2 + 0.5 + 1.0 / 32) / MOCK_OP_SECONDS);
    assert_json_near("cases/1/bytes_per_second", elements * (4 + 0.5 + 1.0 / 16) / MOCK_OP_SECONDS);
}

TEST(bench_model) {
    const char *good = install_mock("a", "good");
    const double layer = 4096.0 * (2 * 4096 + 2 * 1024 + 3 * 14336), weights = 2 * layer + 4096 * 16;
    assert_int_equal(TM("bench", good, "--model", "--json", "--layers=2", "--vocabulary=16", "--rows=3",
                        "--depth=9", "--format=q4_0"),
                     0);
    const double seconds = cJSON_GetNumberValue(json("model/seconds"));
    const double caches = 2 * 2 * 3 * 10 * 1024 * 2, rest = 4 * (5 * 4096 + 3 * (4096 + 16 + 4));
    assert_json_near("model/tokens_per_second", 3 / seconds);
    assert_json_near("model/bytes_per_second", (weights * 18 / 32 + caches + rest) / seconds);
    assert_int_equal(TM("bench", good, "--model", "--width=100"), 1);
    assert_contains(err, "not whole q4_K blocks");
    assert_int_equal(TM("bench", "cpu", "--model", "--prompt", "--rows=4", "--layers=2", "--width=256",
                        "--hidden=256", "--vocabulary=16"),
                     0);
    assert_contains(out, "36 ops in");
}

TEST(cast_prints_codes_and_values) {
    assert_int_equal(TM("cast", "e2m1", "0.25", "0.75", "1.25", "1.75", "2.5", "3.5", "5"), 0);
    assert_string_equal(out, "0x0 0\n0x2 1\n0x2 1\n0x4 2\n0x4 2\n0x6 4\n0x6 4\n");
    assert_int_equal(TM("cast", "E4M3", "-1.5", "-inf", "nan", "0x38", "0X7F", "-.001953125", "--", "-0"), 0);
    assert_string_equal(out, "0xbc -1.5\n0xfe -448\n0x7f nan\n0x38 1\n0x7f nan\n0x81 -0.001953125\n0x80 -0\n");
    assert_int_equal(TM("cast", "e8m0", "0x00", "0x86", "0xff"), 0);
    assert_string_equal(out, "0x00 5.877471754111438e-39\n0x86 128\n0xff nan\n");
    assert_int_equal(TM("cast", "i64", "--json", "-9223372036854775807"), 0);
    assert_json_text("values/0/code", "0x8000000000000001");
    assert_json_text("values/0/value", "-9223372036854775807");
}

TEST(cast_scales_mx_blocks) {
    static const char *const peaks[] = {"5", "-6", "6.5", "7"};
    static const char *const rules[][2] = {
        {"floor", "1111"}, {"ceil", "2222"}, {"rceil", "1122"}, {"even", "1112"}};
    for (size_t r = 0; r < COUNT(rules); r++)
        for (size_t p = 0; p < COUNT(peaks); p++) {
            assert_int_equal(TM("cast", "--json", "mxfp4", "--scale-rule", rules[r][0], peaks[p]), 0);
            assert_json_text("values/0/scale/value", text("%c", rules[r][1][p]));
        }
    assert_int_equal(TM("cast", "mxfp4", "48", "-5", "0x1"), 0);
    assert_string_equal(out, "0x7 48\n0x9 -4\n0x1 4\n");
    assert_string_equal(err, "scale 0x82 8\n");
#define EIGHT "1", "1", "1", "1", "1", "1", "1", "1"
    assert_int_equal(TM("cast", "--json", "mxint8", EIGHT, EIGHT, EIGHT, EIGHT, "inf", "1"), 0);
    assert_json_text("values/31/code", "0x40");
    assert_json_text("values/33/value", "nan");
}

TEST(formats_says_which_backend_runs_which) {
    install_mock("a", "declines");
    install_mock("a", "nodriver");
    search("a");
    assert_int_equal(TM("formats", "--json"), 0);
    assert_json_text("formats/0/name", "mxfp4");
    assert_int_equal(cJSON_GetArraySize(json("formats/0/backends/cpu")), 3);
    assert_int_equal(cJSON_GetArraySize(json("formats/0/backends/declines")), 0);
    assert_contains(cJSON_GetStringValue(json("backends/1/error")), "libmock.so.1");
    assert_int_equal(TM("formats", "cpu"), 0);
    assert_contains(out, "\ne4m3             8  448                      cast matmul\n");
    assert_contains(out, "\nq4_K          -        -         -     256      dequantize matmul\n");
    assert_int_equal(TM("formats", "absent"), 1);
}

TEST(bench_on_the_cpu) {
    assert_int_equal(TM("bench", "cpu", "--filter=@(dequantize/int4_g32_zp|view/padded/bf16)", "--json"), 0);
    assert_json_text("cases/0/result", "timed");
    assert_json_text("cases/1/result", "timed");
    assert_int_equal(TM("bench", "cpu", "--filter=gather/q4_K/16", "--json"), 0);
    assert_json_text("cases/0/result", "timed");
    assert_true(cJSON_GetNumberValue(json("cases/0/seconds")) > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SANDBOX(help_and_version),
        IN_SANDBOX(wrong_command_lines),
        IN_SANDBOX(output_that_cannot_be_written_is_a_failure),
        IN_SANDBOX(list),
        IN_SANDBOX(list_fails_without_a_default),
        IN_SANDBOX(json_is_utf8_whatever_the_file_names),
        IN_SANDBOX(conform_runs_the_suite_beside_it),
        IN_SANDBOX(bench_arithmetic),
        IN_SANDBOX(bench_declined_and_failed),
        IN_SANDBOX(bench_sweep),
        IN_SANDBOX(bench_counts_planes_and_passes),
        IN_SANDBOX(cast_prints_codes_and_values),
        IN_SANDBOX(cast_scales_mx_blocks),
        IN_SANDBOX(formats_says_which_backend_runs_which),
        IN_SANDBOX(bench_on_the_cpu),
        IN_SANDBOX(bench_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
