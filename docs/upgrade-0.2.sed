# Renames Sonde 0.1's public names to those of 0.2, in place:
#
#   sed -E -i -f docs/upgrade-0.2.sed FILE...

# Headers
s|<sonde/stop\.h>|<sonde/suspended_thread.h>|

# Functions, types and constants
s/\bSONDE_BOTH_WAYS\b/SONDE_BRANCH_BOTH/g
s/\bSONDE_FALSE_WAY\b/SONDE_BRANCH_NOT_TAKEN/g
s/\bSONDE_MAX_HELD\b/SONDE_MAX_FRAME_ROOTS/g
s/\bSONDE_SPARE_SLOTS\b/SONDE_RESERVED_SLOT_COUNT/g
s/\bSONDE_TRUE_WAY\b/SONDE_BRANCH_TAKEN/g
s/\bsonde_assume\b/sonde_assumption_is_valid/g
s/\bsonde_assumption_break\b/sonde_assumption_invalidate/g
s/\bsonde_exit\b/sonde_make_exit_completion/g
s/\bsonde_expect\b/sonde_deoptimize_unless_profiled/g
s/\bsonde_frame_place\b/sonde_frame_get_source_section/g
s/\bsonde_group\b/sonde_variable_container/g
s/\bsonde_hold\b/sonde_frame_add_root/g
s/\bsonde_hold_side_effects\b/sonde_set_side_effects_deferred/g
s/\bsonde_keep\b/sonde_handle_new/g
s/\bsonde_kept\b/sonde_handle/g
s/\bsonde_kept_release\b/sonde_handle_delete/g
s/\bsonde_learn\b/sonde_profile_add_state/g
s/\bsonde_peek\b/sonde_child_get_raw_node/g
s/\bsonde_program_hold\b/sonde_program_new_from_function/g
s/\bsonde_rest\b/sonde_frame_get_varargs/g
s/\bsonde_run_aside\b/sonde_run_uninstrumented/g
s/\bsonde_run_foreign\b/sonde_run_on_native_stack/g
s/\bsonde_seen\b/sonde_profile_has_state/g
s/\bsonde_set_site\b/sonde_frame_set_current_node/g
s/\bsonde_shape\b/sonde_value_info/g
s/\bsonde_stop\b/sonde_suspension/g
s/\bsonde_stop_assign\b/sonde_suspension_set_variable/g
s/\bsonde_stop_complete\b/sonde_suspension_list_completions/g
s/\bsonde_stop_coroutines\b/sonde_suspension_get_coroutines/g
s/\bsonde_stop_evaluate\b/sonde_suspension_evaluate_expression/g
s/\bsonde_stop_focus\b/sonde_suspension_get_default_frame_index/g
s/\bsonde_stop_frame\b/sonde_suspension_frame/g
s/\bsonde_stop_kill\b/sonde_suspension_terminate_context/g
s/\bsonde_stop_list\b/sonde_suspension_list_variables/g
s/\bsonde_stop_look_up\b/sonde_suspension_find_variable/g
s/\bsonde_stop_restart\b/sonde_suspension_restart_frame/g
s/\bsonde_stop_return\b/sonde_suspension_force_return/g
s/\bsonde_stop_shape\b/sonde_suspension_get_value_info/g
s/\bsonde_stop_show\b/sonde_suspension_format_value/g
s/\bsonde_stop_stack\b/sonde_suspension_stack/g
s/\bsonde_stop_step\b/sonde_suspension_request_step/g
s/\bsonde_value_shape\b/sonde_value_get_info/g
s/\bsonde_visit_roots\b/sonde_visit_gc_roots/g
s/\bsonde_wait\b/sonde_poll_descriptor/g
s/\bsonde_ways\b/sonde_branch_directions/g

# Fields with distinctive names, wherever they are accessed or initialized
s/(\.|->)includes_asides\b/\1includes_uninstrumented_calls/g
s/(\.|->)is_varied\b/\1is_megamorphic/g
s/(\.|->)on_stop\b/\1on_suspend/g

# Fields with common names, only in a designated initializer or after the usual variable name
s/((^|[[:space:]{,])\.|language(\.|->)|marshaller(\.|->))fail\b/\1raise_error/g
s/((^|[[:space:]{,])\.|language(\.|->))nest\b/\1run_reentrant/g
s/((^|[[:space:]{,])\.|listener(\.|->))ways\b/\1directions/g
s/(frame(\.|->))held\b/\1root_count/g
s/(root(\.|->))fuel\b/\1calls_until_hot/g
