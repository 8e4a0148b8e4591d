"""`sqi products`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from sqi.cli.common.options import connect, json_option
from sqi.cli.common.plain_text import printable
from sqi.cli.common.terminal import Column, print_json, say
from sqi.cli.user.catalogs import CatalogCommands
from sqi.cli.user.commands.presets import first_sentence, print_summary
from sqi.protocol.catalog import Product, ProductRequest

_products = CatalogCommands[Product](
    catalog=lambda client: client.products,
    request=ProductRequest,
    required_options={},
    columns=[
        Column("PRODUCT"),
        Column("SOURCE"),
        Column("VERSION", optional=True),
        Column("CATEGORY", optional=True),
        Column("DESCRIPTION", shrinks=True),
    ],
    rows=lambda _, products: [
        (it.name, it.source, it.version, it.category, first_sentence(it.description) or it.title)
        for it in products
    ],
    describe=lambda product: product.title,
    key=lambda product: product.name,
    when_empty="No products yet. `sqi products add NAME TEMPLATE` adds one.",
    command="sqi products",
    example_name="studio/turntable",
)

products = _products.group(
    "products",
    """List or change the job templates that the server offers.

    The presets are its built-in products. Changes need an admin token.

    \b
    Examples:
      sqi products
      sqi products add studio/turntable turntable.yaml
      sqi submit --product studio/turntable -p Frames=1-24
    """,
)


@products.command()
@click.argument("name")
@click.option("--template", "as_template", is_flag=True, help="Print the product's job template.")
@json_option
def show(name: str, as_template: bool, as_json: bool) -> None:
    """Show a product and its parameters.

    \b
    Examples:
      sqi products show studio/turntable
      sqi products show studio/turntable --template > turntable.yaml
    """
    from sqi.templates.parameters import describe_template

    if as_template and as_json:
        raise click.UsageError("Give either --template or --json.")
    product = connect().products.find(name)
    if as_json:
        print_json(product)
    elif as_template:
        click.echo(
            printable(product.template, keep="\t\r\n") if sys.stdout.isatty() else product.template,
            nl=False,
            color=True,
        )
    else:
        summary = describe_template(product.template, f"product {product.name}")
        about = product.description or summary.description or product.title
        introduction = f"{product.name}: {about}" if about else product.name
        print_summary(introduction, summary, f"sqi submit --product {product.name}")


@products.command()
@click.argument("name")
@click.argument("path", metavar="TEMPLATE", type=click.Path(path_type=Path))
@click.option("--title", metavar="TEXT", help="What a submitter's panel calls it.")
@click.option("--description", metavar="TEXT", help="What it does.")
@click.option("--category", metavar="TEXT", help="A heading to list it under.")
@click.option("--version", metavar="TEXT", help="Your own label for this revision.")
@click.option("--replace", "replaces", is_flag=True, help="Change the product of that name.")
@json_option
def add(name: str, path: Path, replaces: bool, as_json: bool, **labels: str | None) -> None:
    """Offer a job template to everybody who submits.

    NAME has lowercase letters, digits, - and _, and at most one /.

    \b
    Examples:
      sqi products add studio/turntable turntable.yaml --title Turntable
      sqi products add studio/turntable turntable.yaml --replace --version 2
    """
    from sqi.documents import read_text

    given: dict[str, Any] = {key: text for key, text in labels.items() if text is not None}
    given["template"] = read_text(path)
    given["format"] = "json" if path.suffix.lower() == ".json" else "yaml"
    catalog = connect().products
    if replaces:
        existing = catalog.find(name)
        product = catalog.update(existing.name, replace(existing, **given))
    else:
        product = catalog.create(ProductRequest(name=name, **given))
    if as_json:
        print_json(product)
    else:
        say(f"{'Replaced' if replaces else 'Added'} product {product.name}.")
