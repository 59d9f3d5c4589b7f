FROM python:3.12-slim
COPY __init__.py __main__.py claims.py fields.py records.py /opt/checker/
WORKDIR /opt
STOPSIGNAL SIGKILL
CMD ["python3", "-BES", "-m", "checker", "0.0.0.0", "8000"]
