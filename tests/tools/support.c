#include "tests/tools/support.h"
#include <unistd.h>

process_result assert_success(process_result result) {
  cr_assert(result.status == 0, "status %d: %s", result.status, result.err);
  return result;
}

sonde_recorder *find_recorder(const char *tool) {
  void *service;
  assert_ok(sonde_service_find(fixture.engine, tool, SONDE_RECORDER_SERVICE, &service, nullptr));
  return service;
}

const char *get_report(sonde_recorder *recorder, const char *format) {
  FILE *out = tmpfile();
  cr_assert(out);
  assert_ok(recorder->write(recorder, format, out, nullptr));
  const char *text = read_stream(out);
  (void)fclose(out);
  return text;
}

// Chromium's sandbox does not start when run as root, which is common in containers.
const char *evaluate_script_in_browser(const char *page, const char *function_body) {
  file_write("probed.html", format_string("%s<script>onload = () => document.title = '@@' + "
                                          "(() => { %s })() + '@@';</script>",
                                          file_read(page), function_body));
  const char *dom =
      assert_success(
          RUN_COMMAND("chromium", "--headless", geteuid() == 0 ? "--no-sandbox" : "--no-first-run",
                      "--disable-background-networking", "--disable-component-update",
                      "--host-resolver-rules=MAP * ~NOTFOUND",
                      format_string("--user-data-dir=%s/browser", get_temp_directory()),
                      "--dump-dom", format_string("file://%s/probed.html", get_temp_directory())))
          .out;
  const char *start = strstr(dom, "<title>@@");
  cr_assert(start, "the page's script failed");
  start += strlen("<title>@@");
  return format_string("%.*s", (int)strcspn(start, "@"), start);
}
