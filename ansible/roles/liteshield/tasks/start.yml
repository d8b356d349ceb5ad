---
- name: Switch to the release and see that it is healthy
  vars:
    liteshield_roll_back: >-
      {{ liteshield_rollback_on_failure | bool and not ansible_check_mode
         and liteshield_stage.fallback != liteshield_stage.release }}
  block:
    - name: Make the release the one that runs
      liteshield.fleet.switch:
        release: "{{ liteshield_stage.release }}"
      register: liteshield_switch

    - name: Wait for health
      liteshield.fleet.health:
        settle: "{{ liteshield_settle_seconds if liteshield_switch.switched else 0 }}"
        max_denials: "{{ liteshield_max_denials if liteshield_switch.switched else omit }}"
        earlier_denials: "{{ liteshield_switch.denials }}"
      when: not (ansible_check_mode and liteshield_switch is changed)
  rescue:
    - name: Roll back
      ansible.builtin.include_tasks: rollback.yml
      when: liteshield_roll_back

    - name: Stop the deployment
      ansible.builtin.fail:
        msg: >-
          Release {{ liteshield_stage.release }} of {{ liteshield_name }} failed.
          {{ 'It stays in place.' if not liteshield_roll_back
             else 'Release %d is running again.' % liteshield_stage.fallback if liteshield_stage.fallback
             else 'No earlier release was healthy, so the service is removed.' }}
