---
- name: Roll a release out
  hosts: "{{ liteshield_hosts | default('liteshield') }}"
  serial: "{{ liteshield_serial | default(1) }}"
  max_fail_percentage: 0
  gather_facts: false
  become: true
  roles:
    - liteshield.fleet.liteshield
