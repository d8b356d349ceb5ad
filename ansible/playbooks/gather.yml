---
- name: Turn an audit into a proposed policy change
  hosts: "{{ liteshield_hosts | default('liteshield') }}"
  any_errors_fatal: true
  gather_facts: false
  become: true
  tasks:
    - name: Gather the events
      ansible.builtin.import_role:
        name: liteshield.fleet.liteshield
        tasks_from: gather
