#include "retained_report.h"
#include "checkpoint.h"
#include "recording_file.h"
#include <fcntl.h>
#include <sonde/helper_thread.h>
#include <unistd.h>

// The caller holds the run's lock.
static void open_streams(sonde__recording *recording, uid_t owner) {
  sonde__retained_report *self = &recording->retained_report;
  sonde__retained_report_close(self);
  unlink(recording->output_path);
  self->report = sonde_open_private_file(recording->output_path, O_WRONLY | O_CREAT | O_EXCL, 0666);
  if (!self->report) return;
  (void)!lchown(recording->output_path, owner, (gid_t)-1);
  self->sum = sonde_open_private_file(recording->run.sum_path, O_RDONLY, 0);
  self->process_id = getpid();
  sonde__checkpoint_delete(recording); // it could be neither updated nor deleted later
}

void sonde__retained_report_open(sonde__recording *recording, uid_t owner) {
  sonde__run *run = &recording->run;
  bool is_last;
  if (!recording->output_path || recording->is_part_only ||
      !sonde__membership_is_held(&run->membership) ||
      faccessat(AT_FDCWD, run->directory, W_OK, AT_EACCESS) != 0 ||
      !sonde__run_begin_leave(run, recording->output_path, false, &is_last)) {
    return;
  }
  if (!sonde__has_members(run->directory)) open_streams(recording, owner);
  sonde__membership_acquire(&run->membership, run->directory);
  sonde__run_end_leave(run, false);
}

bool sonde__retained_report_is_needed(const sonde__recording *recording) {
  return recording->retained_report.process_id == getpid() &&
         faccessat(AT_FDCWD, recording->run.directory, W_OK, AT_EACCESS) != 0;
}

sonde_status sonde__retained_report_write(sonde__recording *recording, sonde_error *error) {
  const sonde__retained_report *self = &recording->retained_report;
  sonde_status status =
      self->sum ? sonde__recording_read_part(recording, self->sum, recording->run.sum_path, error)
                : SONDE_OK;
  if (status != SONDE_OK) return status;
  sonde__report_context report = {self->report,
                                  sonde_engine_output(recording->engine, SONDE_STDERR),
                                  &recording->source_filter};
  if (recording->format->write(recording->results, &report) && fflush(self->report) == 0 &&
      !ferror(self->report)) {
    return SONDE_OK;
  }
  return sonde_error_set(error, SONDE_IO_ERROR, "cannot write %s: %m", recording->output_path);
}

void sonde__retained_report_close(sonde__retained_report *self) {
  if (self->report) (void)fclose(self->report);
  if (self->sum) (void)fclose(self->sum);
  *self = (sonde__retained_report){};
}
