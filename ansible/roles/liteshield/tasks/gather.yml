---
- name: Read the audit's events
  liteshield.fleet.events:
    root: "{{ liteshield_root }}"
    name: "{{ liteshield_name }}"
  register: liteshield_audit

# On a host, because what can be granted depends on the files that it has.
- name: Merge all hosts' events into the policies # noqa: run-once[task]
  liteshield.fleet.propose:
    root: "{{ liteshield_root }}"
    name: "{{ liteshield_name }}"
    dest: "{{ liteshield_proposal }}"
    audits: "{{ dict(ansible_play_batch | zip(ansible_play_batch | map('extract', hostvars, 'liteshield_audit'))) }}"
  register: liteshield_proposed
  run_once: true

- name: Show the proposed change # noqa: run-once[task]
  ansible.builtin.debug:
    msg: "{{ liteshield_proposed.summary + ['see ' ~ liteshield_proposed.folder] }}"
  run_once: true
