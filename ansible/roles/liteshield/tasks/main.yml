---
- name: Deploy the composition
  ansible.builtin.import_tasks: deploy.yml
  when: liteshield_state == 'present'

- name: Remove the composition
  liteshield.fleet.uninstall:
    root: "{{ liteshield_root }}"
    name: "{{ liteshield_name }}"
  when: liteshield_state == 'absent'
