"""Colab shows each cell's HTML in a document of its own, which shares no script or style with any other."""


def open_output(browser, html, plotly_js):
    """Such a document. Its request for plotly.js is answered from here, and nothing else can be reached."""
    page = browser.new_page(offline=True)
    answer = {"body": plotly_js, "content_type": "text/javascript", "headers": {"Access-Control-Allow-Origin": "*"}}
    page.route("https://cdn.plot.ly/plotly-*.min.js", lambda route: route.fulfill(**answer))
    page.set_content(f"<!doctype html><body>{html}</body>")
    return page
