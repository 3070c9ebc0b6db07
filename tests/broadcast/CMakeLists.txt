tutti_script_test(schedule_command.py LABELS mpi-independent)
tutti_script_test(explain_forms.py LABELS mpi-independent)
