"""What the shell's Tab key offers, beyond the commands, options and choices that click knows."""

import click
from click.shell_completion import CompletionItem


class PresetName(click.types.StringParamType):
    """Accepts any text, so that `read_preset` can suggest a name for a wrong one."""

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        from sqi.integrations.presets import preset_names

        return [CompletionItem(name) for name in preset_names() if name.startswith(incomplete)]


def complete_presets(group: click.Group) -> None:
    """Offer the presets for `--preset` in each command that has it."""
    for command in group.commands.values():
        for parameter in command.params:
            if "--preset" in parameter.opts:
                parameter.type = PresetName()
