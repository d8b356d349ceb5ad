"""Reports the keys of a service that no part of the translation has read."""

from liteshield.docker_compose.service import Service
from liteshield.errors import LiteShieldError, quoted, suggestion
from liteshield.profile.formats.notes import Effect

_KEYS: dict[Effect, str] = {
    "wider": "blkio_config cap_drop cpu_count cpu_percent security_opt storage_opt",
    "narrower": """cap_add cgroup cpu_rt_period cpu_rt_runtime device_cgroup_rules devices dns dns_opt dns_search
        external_links extra_hosts gpus group_add ipc pid privileged sysctls use_api_socket userns_mode uts""",
    "skipped": """annotations attach cgroup_parent cpu_shares credential_spec develop domainname isolation label_file
        labels logging mac_address mem_reservation mem_swappiness memswap_limit models oom_kill_disable oom_score_adj
        platform post_start pre_start pre_stop pull_refresh_after runtime stdin_open tty volume_driver""",
}
_EFFECTS = {key: effect for effect, keys in _KEYS.items() for key in keys.split()}


def report_left_out(service: Service) -> None:
    # Every sandbox has an init.
    service["init"].ignore()
    for keys, origin in service.stated.unasked():
        if len(keys) == 1 and keys[0] not in _EFFECTS:
            known = [*_EFFECTS, *(asked[0] for asked in service.stated.asked)]
            hint = suggestion(keys[0], known) or "start an extension's key with x-"
            raise LiteShieldError(f"unknown key {quoted(keys[0])} in a service", hint, origin)
        service.note(_EFFECTS.get(keys[0], "skipped"), f"`{'.'.join(keys)}` is left out of {{names}}", origin)
