---
- name: Go back to the last healthy release
  liteshield.fleet.switch:
    release: "{{ liteshield_stage.fallback }}"

- name: Wait for health after the rollback
  liteshield.fleet.health:
    settle: 0
  when: liteshield_stage.fallback > 0
