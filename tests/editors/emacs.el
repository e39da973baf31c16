;;; End-to-end dap-mode session, configured by examples/editors  -*- lexical-binding: t -*-
(package-initialize)
(require 'ert)
(defconst test-directory (file-name-directory load-file-name))
(load (expand-file-name "../../examples/editors/sonde-dap.el" test-directory))

(defun wait-until (predicate)
  (with-timeout (60 (ert-fail "timed out after 60 seconds"))
    (while (not (funcall predicate)) (accept-process-output nil 0.02))))

(defun get-stopped-line ()
  (when-let ((frame (dap--debug-session-active-frame (dap--cur-session))))
    (gethash "line" frame)))

(defun evaluate-expression (expression)
  (let ((frame (dap--debug-session-active-frame (dap--cur-session))))
    (gethash "result" (dap-request (dap--cur-session) "evaluate"
                                   :expression expression :frameId (gethash "id" frame)))))

(ert-deftest break-step-evaluate-and-finish ()
  (dap-mode 1)
  (find-file (expand-file-name "../debug/cases/step_over.lua" test-directory))
  (search-forward "-- A")
  (dap-breakpoint-add)
  (let ((line (line-number-at-pos)) (output "") terminated)
    (add-hook 'dap-terminated-hook (lambda (_) (setq terminated t)))
    (advice-add 'dap--print-to-output-buffer :before
                (lambda (_ text) (setq output (concat output text))))
    (dap-debug (copy-sequence (cdr (assoc "Sonde: this file" dap-debug-template-configurations))))
    (wait-until (lambda () (eql (get-stopped-line) line)))
    (dap-next (dap--cur-session))
    (wait-until (lambda () (eql (get-stopped-line) (1+ line))))
    (should (equal (evaluate-expression "a") "6"))
    (evaluate-expression "a = 40")
    (dap-continue (dap--cur-session) (dap--debug-session-thread-id (dap--cur-session)))
    (wait-until (lambda () terminated))
    (should (string-search "40\tfalse\t1\t2\t40\n" output))))

(ert-run-tests-batch-and-exit)
