# DevStack sources this file as: plugin.sh MODE [PHASE]
# It has never run under DevStack.

function vifguard_command {
    "$(get_python_exec_prefix)/vifguard" "$@"
}

function vifguard_install {
    # Not editable, or the plugin's nova/ folder would shadow Nova.
    pip_install "$VIFGUARD_DIR"
    if [[ "$VIFGUARD_STABLE" == True ]]; then
        vifguard_command apply --stable --nova "$NOVA_DIR"
    else
        vifguard_command apply --full --nova "$NOVA_DIR"
    fi
}

function vifguard_add_tempest_plugin {
    # lib/tempest spells "no plugins" as 0.
    if [[ "${TEMPEST_PLUGINS:-0}" == 0 ]]; then
        TEMPEST_PLUGINS=
    fi
    TEMPEST_PLUGINS+=" $VIFGUARD_DIR/tempest-plugin"
}

function vifguard_revert {
    # stack.sh may have failed before it got to this plugin.
    if [[ -x "$(get_python_exec_prefix)/vifguard" && -d "$NOVA_DIR" ]]; then
        vifguard_command revert --nova "$NOVA_DIR"
    fi
}

if is_service_enabled n-cpu n-api n-cond; then
    case "$1 ${2:-}" in
        "stack install")
            echo_summary "Patching Nova with vifguard"
            vifguard_install
            ;;
        "stack post-config")
            # nova-cpu.conf is copied from this file when nova-compute starts.
            if [[ "$VIFGUARD_STABLE" != True ]]; then
                iniset "$NOVA_CONF" compute orphaned_interface_interval \
                    "$VIFGUARD_SWEEP_INTERVAL"
            fi
            ;;
        "unstack "*)
            # The next stack.sh may want to move the checkout to another commit.
            vifguard_revert
            ;;
    esac
fi

if is_service_enabled tempest; then
    case "$1 ${2:-}" in
        "stack install")
            vifguard_add_tempest_plugin
            ;;
        "stack test-config")
            iniset "$TEMPEST_CONFIG" vifguard sweep_interval \
                "$VIFGUARD_SWEEP_INTERVAL"
            ;;
    esac
fi
