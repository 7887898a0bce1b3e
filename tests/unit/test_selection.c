// Where libtm searches, and which device it picks.
#include "support.h"

static void set(const char *variable, const char *value) {
    assert_int_equal(setenv(variable, value, 1), 0);
}

static void assert_picks(tm_registry *registry, const char *selector, const char *path, uint32_t index) {
    tm_context *context = open_context(registry, selector);
    const tm_context_info info = describe_context(context);
    assert_string_equal(info.path, path);
    assert_int_equal(info.device_index, index);
    tm_context_close(context);
}

static void assert_refuses(tm_registry *registry, const char *selector, tm_status status, const char *cause) {
    tm_context *context = NULL;
    assert_fails(tm_context_open(registry, selector, &context), status, cause);
    assert_null(context);
}

static tm_file_info file_at(const tm_registry *registry, uint32_t index) {
    tm_file_info file = {.size = sizeof file};
    assert_ok(tm_registry_file(registry, index, &file));
    return file;
}

static tm_registry *open_registry(const char *path) {
    tm_registry *registry = NULL;
    assert_ok(tm_registry_open(&(tm_registry_desc){.size = sizeof(tm_registry_desc), .path = path}, &registry));
    return registry;
}

TEST(the_install_folder_is_searched) {
    tm_context *context = open_context(NULL, "cpu");
    assert_contains(describe_context(context).path, "/tm/libtm_backend_cpu.so");
    tm_context_close(context);
}

TEST(selectors) {
    const char *path = install_mock("a", "good");
    set("TM_BACKEND_PATH", sandbox_path("a"));
    assert_picks(NULL, NULL, path, 1);
    assert_picks(NULL, "", path, 1);
    assert_picks(NULL, "good", path, 1);
    assert_picks(NULL, "good:0", path, 0);
    assert_picks(NULL, path, path, 1);
    assert_picks(NULL, text("%s:0", path), path, 0);
    assert_picks(NULL, "a/libtm_backend_good.so", path, 1);
    set("TM_BACKEND", "good:0");
    assert_picks(NULL, NULL, path, 0);
    assert_picks(NULL, "good:1", path, 1);
}

TEST(a_named_device_that_is_missing_is_an_error) {
    set("TM_BACKEND", "absent");
    assert_refuses(NULL, NULL, TM_ERROR_NOT_FOUND, "TM_BACKEND=absent: there is no backend named \"absent\"");
    assert_contains(tm_last_error(), "found \"cpu\"");
    set("TM_BACKEND", "cpu:1");
    assert_refuses(NULL, NULL, TM_ERROR_NOT_FOUND, "there is no device cpu:1: that backend has 1");
    assert_refuses(NULL, "cpu:4294967296", TM_ERROR_NOT_FOUND, "there is no device cpu:4294967296");
    assert_refuses(NULL, "cpu:99999999999999999999999", TM_ERROR_NOT_FOUND, "there is no device");
    assert_refuses(NULL, "cpu:-1", TM_ERROR_NOT_FOUND, "no backend named \"cpu:-1\"");
}

TEST(naming_a_rejected_backend_gives_the_reason) {
    install_mock("a", "major2");
    set("TM_BACKEND_PATH", sandbox_path("a"));
    assert_refuses(NULL, "major2", TM_ERROR_NOT_FOUND, "was rejected: it has ABI major version 2");
}

TEST(a_backend_with_no_device_is_passed_over_unless_named) {
    install_mock("a", "nodriver");
    install_mock("a", "nodevices");
    const char *cpu = copy_file(CPU_BACKEND, "a/libtm_backend_zcpu.so");
    tm_registry *registry = open_registry(sandbox_path("a"));
    assert_picks(registry, NULL, cpu, 0);
    assert_refuses(registry, "nodriver", TM_ERROR_NOT_FOUND, "libmock.so.1 is not installed");
    assert_refuses(registry, "nodevices", TM_ERROR_NOT_FOUND, "that backend has 0");
    tm_registry_close(registry);
}

TEST(with_no_default_each_backend_gives_its_cause) {
    install_mock("a", "nodriver");
    install_mock("a", "major2");
    install_mock("a", "shy");
    tm_registry *registry = open_registry(sandbox_path("a"));
    assert_int_equal(tm_registry_file_count(registry), 3);
    assert_refuses(registry, NULL, TM_ERROR_NOT_FOUND, "libmock.so.1 is not installed");
    assert_contains(tm_last_error(), "was rejected: it has ABI major version 2");
    assert_contains(tm_last_error(), "\"shy\" must be asked for by name");
    tm_registry_close(registry);
}

TEST(a_device_that_will_not_open_is_an_error) {
    assert_refuses(NULL, install_mock("a", "busy"), TM_ERROR_DEVICE,
                   "cannot open busy:1: another process has it");
}

TEST(priority_zero_must_be_named) {
    const char *path = install_mock("a", "shy");
    tm_registry *registry = open_registry(path);
    assert_refuses(registry, NULL, TM_ERROR_NOT_FOUND, "no backend has a device to use by default");
    assert_picks(registry, "shy", path, 0);
    tm_registry_close(registry);
}

TEST(the_first_of_two_with_one_name_wins) {
    const char *second = install_mock("a", "good"), *first = install_mock("b", "good");
    set("TM_BACKEND_PATH", text("%s:%s:%s", sandbox_path("b"), sandbox_path("b/../b"), sandbox_path("a")));
    tm_registry *registry = open_registry(NULL);
    assert_picks(registry, "good", first, 1);
    assert_string_equal(file_at(registry, 1).path, second);
    assert_int_equal(file_at(registry, 1).status, TM_ERROR_INVALID);
    assert_contains(file_at(registry, 1).reason, text("was found first in %s", first));
    tm_registry_close(registry);
}

TEST(the_current_folder_is_never_searched) {
    install_mock(".", "planted");
    install_mock("a", "planted");
    install_mock("tm", "planted");
    const char *const lists[] = {"", ":", "::/nowhere:", ".", "./", "a", "./a", "libtm_backend_planted.so"};
    for (size_t i = 0; i < COUNT(lists); i++) {
        set("TM_BACKEND_PATH", lists[i]);
        assert_refuses(NULL, "planted", TM_ERROR_NOT_FOUND, "no backend named \"planted\"");
    }
    assert_contains(tm_last_error(), "TM_BACKEND_PATH takes absolute paths");
    assert_refuses(NULL, "libtm_backend_planted.so", TM_ERROR_NOT_FOUND, "as in ./libtm_backend_planted.so");
}

TEST(only_backend_names_are_loaded_from_a_folder) {
    copy_file(MOCK_FIXTURE, "a/libother_good.so");
    copy_file(MOCK_FIXTURE, "a/libtm_backend_good.so.old");
    tm_registry *registry = NULL;
    const tm_registry_desc desc = {.size = sizeof desc, .path = sandbox_path("a")};
    assert_fails(tm_registry_open(&desc, &registry), TM_ERROR_NOT_FOUND, "holds no libtm_backend_*.so");
}

TEST(a_folder_is_no_selector) {
    install_mock("a", "good");
    assert_refuses(NULL, sandbox_path("a"), TM_ERROR_INVALID, "is a folder");
    install_mock("a", "later");
    assert_refuses(NULL, sandbox_path("a"), TM_ERROR_INVALID, "is a folder");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        IN_SANDBOX(the_install_folder_is_searched),
        IN_SANDBOX(selectors),
        IN_SANDBOX(a_named_device_that_is_missing_is_an_error),
        IN_SANDBOX(naming_a_rejected_backend_gives_the_reason),
        IN_SANDBOX(a_backend_with_no_device_is_passed_over_unless_named),
        IN_SANDBOX(with_no_default_each_backend_gives_its_cause),
        IN_SANDBOX(a_device_that_will_not_open_is_an_error),
        IN_SANDBOX(priority_zero_must_be_named),
        IN_SANDBOX(the_first_of_two_with_one_name_wins),
        IN_SANDBOX(the_current_folder_is_never_searched),
        IN_SANDBOX(only_backend_names_are_loaded_from_a_folder),
        IN_SANDBOX(a_folder_is_no_selector),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
