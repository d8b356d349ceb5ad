---
- name: Check the host and lint the release
  liteshield.fleet.stage:
    root: "{{ liteshield_root }}"
    name: "{{ liteshield_name }}"
    user: "{{ liteshield_user }}"
    mode: "{{ liteshield_mode }}"
    strict: "{{ liteshield_lint_strict }}"
  register: liteshield_stage

- name: Deploy the release
  module_defaults:
    liteshield.fleet.publish: &composition
      root: "{{ liteshield_root }}"
      name: "{{ liteshield_name }}"
    liteshield.fleet.switch: *composition
    liteshield.fleet.health: *composition
    liteshield.fleet.prune: *composition
  block:
    - name: Make the service's user
      ansible.builtin.user:
        name: "{{ liteshield_user }}"
        system: true
        home: /nonexistent
        create_home: false
        shell: /usr/sbin/nologin
      when: not liteshield_stage.user_exists

    - name: Make the folders for data
      ansible.builtin.file:
        path: "{{ item }}"
        state: directory
        owner: "{{ liteshield_user }}"
        mode: "0750"
        follow: false
      loop: "{{ liteshield_directories }}"

    - name: Store the release and see that the host can run it
      liteshield.fleet.publish:
        stage: "{{ liteshield_stage.path }}"
        user: "{{ liteshield_user }}"
      when: liteshield_stage.path is defined

    # Check mode stores no release, so it has none to start.
    - name: Start the release
      ansible.builtin.import_tasks: start.yml
      when: not (ansible_check_mode and liteshield_stage is changed)

    - name: Remove old releases
      liteshield.fleet.prune:
        keep: "{{ liteshield_keep_releases }}"
        pending: "{{ ansible_check_mode and liteshield_stage is changed }}"
  always:
    - name: Remove what is left of the stage
      ansible.builtin.file:
        path: "{{ liteshield_stage.path }}"
        state: absent
      when: liteshield_stage.path is defined
      changed_when: false
      diff: false
