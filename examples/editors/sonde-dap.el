;;; sonde-dap.el --- Debug with Sonde in dap-mode  -*- lexical-binding: t -*-
(require 'dap-mode)
(require 'dap-ui) ; required for dap-mode to handle the adapter's exception filters

(defvar sonde-dap-program "sonde" "Name or path of the sonde executable.")

(dap-register-debug-provider
 "sonde"
 (lambda (configuration)
   (if (equal (plist-get configuration :request) "attach")
       configuration
     (thread-first configuration
                   (dap--put-if-absent :dap-server-path (list sonde-dap-program "dap"))
                   (dap--put-if-absent :program (buffer-file-name))
                   (dap--put-if-absent :cwd (expand-file-name default-directory))))))

(dap-register-debug-template "Sonde: this file" '(:type "sonde" :request "launch" :name "Sonde"))

;; For `sonde run --dap=:4711'. dap-mode does not support Unix sockets.
(dap-register-debug-template
 "Sonde: attach"
 '(:type "sonde" :request "attach" :name "Sonde" :host "127.0.0.1" :debugServer 4711))

(provide 'sonde-dap)
