---
# The failed release's own unit and installation stop it.
- name: Stop the failed release
  ansible.builtin.systemd_service:
    name: liteshield-{{ liteshield_name }}.service
    state: stopped
    enabled: "{{ liteshield_stage.fallback > 0 }}"
  when: liteshield_switch is not failed

- name: Go back to the last healthy release
  liteshield.fleet.switch:
    release: "{{ liteshield_stage.fallback }}"

- name: Start the last healthy release
  when: liteshield_stage.fallback > 0
  block:
    - name: Start the service again
      ansible.builtin.systemd_service:
        name: liteshield-{{ liteshield_name }}.service
        state: started
      register: liteshield_service
      failed_when: false

    - name: Wait for health after the rollback
      liteshield.fleet.health:
        settle: 0
        start_error: "{{ liteshield_service.msg | default('') }}"
